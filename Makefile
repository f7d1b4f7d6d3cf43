# Every target gets its own tools first. docs/development.md says what they are and where they go.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.ONESHELL:
.NOTPARALLEL:
.SILENT:
.PHONY: build dist demo test lint bench faults soak gpu-bundle

BINARIES := patois patois-trainer
BUNDLE_LIMIT_MIB := 60

build:
	scripts/setup.sh $(if $(LIBTORCH),,torch)
	source scripts/env.sh
	cargo build --release --workspace
	mkdir -p target/release
	[[ $$CARGO_TARGET_DIR -ef target ]] || install $(BINARIES:%="$$CARGO_TARGET_DIR"/release/%) target/release

dist: build
	source scripts/env.sh
	"$$PATOIS_PYTHON" scripts/build_backend.py target/release dist

demo: build
	scripts/demo.sh target/release/patois "$$(mktemp -d target/demo-XXXX)" --time 90s

lint:
	scripts/setup.sh torch shellcheck
	source scripts/env.sh
	cargo fmt --all --check
	"$$PATOIS_PYTHON" -m ruff check
	"$$PATOIS_PYTHON" -m ruff format --check
	"$$PATOIS_PYTHON" -m mypy
	"$$PATOIS_SHELLCHECK" ops/*.sh ops/*/*.sh ops/slurm/*.sbatch
	cargo clippy --release --workspace --all-targets -- -D warnings

# The programs are built with the tests, whose dependencies have more features, or everything would compile twice.
test: lint
	scripts/setup.sh torch etcd prometheus seaweedfs helm chromium
	source scripts/env.sh
	cargo build --release --workspace --bins --tests
	cargo test --release --workspace --no-fail-fast

bench: build
	scripts/setup.sh torch peers
	source scripts/env.sh
	PYTHONPATH=$$PATOIS_CACHE/peers "$$PATOIS_PYTHON" bench/run.py --patois target/release/patois $(ARGS)

faults soak: build
	scripts/setup.sh torch etcd
	source scripts/env.sh
	"$$PATOIS_PYTHON" bench/$@.py --patois target/release/patois $(ARGS)

gpu-bundle: build
	mkdir -p bundle
	for binary in $(BINARIES); do strip -o bundle/$$binary target/release/$$binary; done
	size=$$(du -sm bundle | cut -f1)
	((size <= $(BUNDLE_LIMIT_MIB))) || { echo "bundle/ has $$size MiB, over $(BUNDLE_LIMIT_MIB)" >&2; exit 1; }
	echo "bundle/ has $$size MiB. Copy it, scripts/ and bench/ to the GPU machine, and run scripts/gpu-check.sh there."
