#!/usr/bin/env bash
# `make dist`: packs a tarball that is laid out as /usr/local is, and prints its path.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/dist-env.sh
. scripts/dist-env.sh

scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
# First, so that an unknown licence is found before the long build.
scripts/notices.py >"$scratch/THIRD-PARTY-NOTICES"

cargo build --locked --profile "$profile" --package freshet --bin freshet >&2
name="freshet-$("$built" --version | cut -d' ' -f2)-$(rustc --print host-tuple)"
if [ "$profile" != release ]; then
  name+=-debug
elif [[ "$(ldd "$built")" == *librocksdb* ]]; then
  echo "dist: $built needs a shared RocksDB, so it would not run elsewhere" >&2 && exit 1
fi

umask 022
prefix="$scratch/$name"
install -D "$built" "$prefix/bin/freshet"
install -D -m 644 packaging/freshet.service "$prefix/lib/systemd/system/freshet.service"
install -D -m 644 -t "$prefix/share/doc/freshet" LICENSE "$scratch/THIRD-PARTY-NOTICES" packaging/server.properties

completions() { "$built" completions "$1" | install -D -m 644 /dev/stdin "$prefix/share/$2"; }
completions bash bash-completion/completions/freshet
completions zsh zsh/site-functions/_freshet
completions fish fish/vendor_completions.d/freshet.fish

mkdir -p dist
tar -czf "dist/$name.tar.gz" --owner=0 --group=0 --numeric-owner --sort=name -C "$scratch" "$name"
echo "$PWD/dist/$name.tar.gz"
