import json


def edit(path, **entries):
    """Set entries of a JSON file, which need not exist. One that is set to ... is deleted."""
    stored = (json.loads(path.read_bytes()) if path.exists() else {}) | entries
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps({k: x for k, x in stored.items() if x is not ...}).encode())


def format_of(folder):
    return json.loads((folder / "config.json").read_bytes())["minibert"]["format"]
