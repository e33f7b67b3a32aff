"""Writes and reads small files, and whole folders of them."""

import json


def write_manifest(path, entries):
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def read_manifest(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
