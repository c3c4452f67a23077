"""Sphinx's settings for the book's site."""

project = html_title = "BERT from first principles"
extensions = ["myst_nb", "sphinx_copybutton", "sphinx-mathjax-offline"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks hold their outputs

html_theme = "sphinx_book_theme"
html_theme_options = {"use_download_button": False, "use_fullscreen_button": False}
html_theme_options |= {"footer_content_items": [], "navbar_persistent": []}
html_static_path = ["book.css"]
html_css_files = ["book.css"]
html_copy_source = False
html_show_search_summary = False  # a browser cannot fetch the summaries from a folder on disk
html_use_index = False
