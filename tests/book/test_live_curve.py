import pytest

pytestmark = pytest.mark.book


def test_a_notebook_gets_one_picture_that_is_drawn_again(folder):
    import nbformat
    from nbclient import NotebookClient

    class Counting(NotebookClient):
        updates = 0

        def process_message(self, msg, *rest):
            self.updates += msg["msg_type"] == "update_display_data"
            return super().process_message(msg, *rest)

    run = f"minibert.pretrain('sample', model={str(folder)!r}, settings=Settings(steps=4, %s));"
    cells = ["import minibert; from minibert import Settings", run % "", run % "eval_every=2"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(x) for x in cells])
    (client := Counting(notebook)).execute()
    pictures = [sum("image/png" in x.get("data", {}) for x in c.outputs) for c in notebook.cells]
    assert pictures == [0, 0, 1] and client.updates >= 1
