from minibert import plots


def test_labels_stay_text(tmp_path):
    labels = [r"$\broken$", "<b>", "\x1b"]
    figure = plots.confusion_matrix(labels, labels[::-1])
    plots.save(figure, tmp_path / "a.png")
    shown = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert shown == ["\\x1b", r"$\broken$", "<b>"]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
