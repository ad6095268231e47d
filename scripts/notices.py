#!/usr/bin/env python3
"""Prints the licences of everything in the `freshet` executable that others wrote. Fails if one is unknown."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
RULE = "=" * 80

# What each crate that links a C or C++ library compiles of it: its name, its licence, and the files that state that.
# Their sources also hold tools and tests under other licences, so these files cannot be found by their names.
BUNDLED: dict[str, list[tuple[str, str, list[str]]]] = {
    "libmimalloc-sys": [("mimalloc", "MIT", ["c_src/mimalloc/v3/LICENSE"])],
    "librocksdb-sys": [
        ("RocksDB", "Apache-2.0 OR GPL-2.0-only", ["rocksdb/LICENSE.Apache", "rocksdb/AUTHORS"]),
        ("LevelDB", "BSD-3-Clause", ["rocksdb/LICENSE.leveldb"]),
        ("xxHash", "BSD-2-Clause", ["rocksdb/util/xxhash.h"]),
    ],
    # Only where the system has no zlib.
    "libz-sys": [("zlib", "Zlib", ["src/zlib/LICENSE"])],
    "lz4-sys": [("LZ4", "BSD-2-Clause", ["liblz4/lib/LICENSE"])],
    # The system's OpenSSL and Cyrus SASL are loaded at run time.
    "openssl-sys": [],
    "sasl2-sys": [],
    "rdkafka-sys": [("librdkafka", "BSD-2-Clause, and those of its parts", ["librdkafka/LICENSES.txt"])],
    "zstd-sys": [("Zstandard", "BSD-3-Clause OR GPL-2.0-only", ["zstd/LICENSE"])],
}

INTRODUCTION = """\
Third-party notices

The freshet executable holds the software below, and uses the system's C and C++
libraries, OpenSSL, Cyrus SASL and zlib. Where there is a choice of licences,
Freshet takes Apache-2.0 if that is offered, and never the GPL. The text of
Apache-2.0 is in LICENSE, beside this file.
"""


@dataclass
class Part:
    name: str
    licence: str
    texts: list[str]


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_packages() -> list[dict[str, Any]]:
    """As `cargo metadata` describes them. Its own graph has the features of the whole workspace, tests included."""
    tree = output_of("cargo", "tree", "--locked", "--package=freshet", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    host = output_of("rustc", "--print", "host-tuple").strip()
    metadata = json.loads(output_of("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    packages = {f"{package['name']} v{package['version']}": package for package in metadata["packages"]}
    return [packages[key] for key in sorted(linked) if packages[key]["id"] not in metadata["workspace_members"]]


def text_of(file: Path) -> str:
    """Of a C header, only the comment that has its licence."""
    text = file.read_text(encoding="utf-8", errors="replace")
    if file.suffix == ".h":
        text = next(comment for comment in re.findall(r"/\*.*?\*/", text, re.DOTALL) if "Copyright" in comment)
    return text.strip("\n")


def parts_of(package: dict[str, Any]) -> list[Part]:
    name, folder = f"{package['name']} {package['version']}", Path(package["manifest_path"]).parent
    if package["links"] and package["name"] not in BUNDLED:
        sys.exit(f"notices: {name} links a native library: add it to BUNDLED in scripts/notices.py")
    candidates = folder.glob("*") if package["links"] else folder.rglob("*")
    files = {file for file in candidates if LICENCE_FILE.match(file.name) and "GPL" not in file.name and file.is_file()}
    if package["license_file"]:
        files.add(folder / package["license_file"])
    if not files and not package["license"]:
        sys.exit(f"notices: {name} has neither a licence text nor a licence name")
    own = Part(name, package["license"] or "see its text", [text_of(file) for file in sorted(files)])
    return [own] + [
        Part(f"{library}, in {name}", licence, [text_of(folder / path) for path in paths])
        for library, licence, paths in BUNDLED.get(package["name"], [])
    ]


def main() -> None:
    parts = [Part("The Rust standard library", "MIT OR Apache-2.0", [])]
    parts += [part for package in linked_packages() for part in parts_of(package)]
    # The console's build writes this, and fails if a package has no licence text.
    console = text_of(ROOT / "console/dist/licenses.txt")
    parts.append(Part("The web console's JavaScript packages", "see their texts", [console]))

    # Most texts differ from another only in their spaces.
    holders: dict[str, tuple[str, list[str]]] = {}
    for part in parts:
        for text in part.texts:
            holders.setdefault("".join(text.split()), (text, []))[1].append(part.name)

    lines = [INTRODUCTION] + [f"{part.name}: {part.licence}" for part in parts]
    for text, names in holders.values():
        lines += ["", RULE, *names, RULE, "", text]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
