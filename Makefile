SHELL := bash
.DEFAULT_GOAL := help
.PHONY: help run build build-tests build-optimized-tests dist test test-install test-crash test-flink chaos simulate fixtures lint console fuzz fmt conformance bench bench-quick bench-serving bench-state bench-takeover

# Every recipe that runs cargo starts with this.
ENV := . scripts/env.sh &&
SHARED ?= ../shared
FAULTS ?= 200
SEED ?= 1
SEEDS ?= 100
QUERIES ?= 300
PYTHON_LINTER := scripts/python.sh scripts/lint-requirements.txt -m
# Each is a workspace of its own, built for wasm32.
WASM_CRATES := bench/function sql-examples/wasm-functions tests/e2e/functions/guest
PYTHON_FILES = $(shell find . -name '*.py' -not -path '*/node_modules/*' -not -path './target/*')
SERVING = "$$CARGO_TARGET_DIR/release/serving" --freshet "$$CARGO_TARGET_DIR/release/freshet" $(BENCH_FLAGS)

help: ## List these tasks
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-22s %s\n", $$1, $$2 }' Makefile

run: build ## Start an embedded server with an example flowing, and open the prompt
	@$(ENV) scripts/demo.sh "$$CARGO_TARGET_DIR/debug/freshet"

build: ## Install what is missing, and build an unoptimized freshet
	@scripts/setup.sh build
	$(ENV) cargo build --locked --bin freshet

build-tests: ## Build what make test runs
	@scripts/setup.sh build
	$(ENV) cargo test --locked --workspace --no-run

build-optimized-tests: ## Build what make test-crash, simulate and chaos run
	$(ENV) cargo test --locked --profile optimized --test e2e --test simulation --no-run

dist: ## Pack an optimized freshet, with its own RocksDB, completions, licences and a systemd unit, into dist/
	@scripts/setup.sh build dist
	@scripts/dist.sh

test: ## Run the tests, on the embedded log and on a real Kafka, with Kafka Connect, third-party clients and Chromium
	@scripts/setup.sh build wasm kafka kerberos connect clients interop
	$(ENV) scripts/kafka.sh run -- cargo test --locked --workspace

test-install: ## Install from the tarball, the checkout and its git URL, and run the tutorial with each
	@scripts/setup.sh build clients dist
	scripts/test-install.sh

test-crash: ## Run the tests of SIGKILLs and replays on millions of records, on both logs (optimized build)
	@scripts/setup.sh build kafka
	$(ENV) FRESHET_FULL_SIZE=1 scripts/kafka.sh run -- \
	  cargo test --locked --profile optimized --test e2e -- backfill:: crash:: dead_letters::results durability:: overload:: pipelines:: replay:: takeover::against_streams:: --include-ignored --test-threads 1 --nocapture

test-flink: ## Compare QUERIES=300 random patterns and rolling frames, from SEED=1, with a real Flink SQL
	@scripts/setup.sh build kafka
	$(ENV) FRESHET_TEST_QUERIES=$(QUERIES) FRESHET_TEST_SEED=$(SEED) \
	  cargo test --locked --test e2e -- right_values::against_flink --ignored --nocapture

chaos: ## Put 3 servers on 3 brokers through FAULTS=200 faults, from SEED=1; race statements; time a restart
	@scripts/setup.sh build kafka
	$(ENV) FRESHET_FULL_SIZE=1 FRESHET_CHAOS_FAULTS=$(FAULTS) FRESHET_CHAOS_SEED=$(SEED) \
	  cargo test --locked --profile optimized --test e2e -- chaos:: --ignored --test-threads 1 --nocapture

simulate: ## Run SEEDS=100 random pipelines, from SEED=1, through faults on a simulated Kafka
	@scripts/setup.sh build
	$(ENV) FRESHET_SIMULATION_SEEDS=$(SEEDS) FRESHET_SIMULATION_SEED=$(SEED) \
	  cargo test --locked --profile optimized --test simulation -- every_result --nocapture

fixtures: ## Write this version's fixtures of the stored formats, for both logs, and test them
	@scripts/setup.sh build kafka
	$(ENV) cargo test --locked --package freshet --test e2e -- write_the_fixture_of_this_release --ignored
	$(ENV) cargo test --locked --package freshet --test e2e -- stored_formats::

lint: ## Check formatting, and run the linters of Rust, shell, Python, TypeScript and Java
	@scripts/setup.sh build kafka lint
	$(ENV) cargo fmt --all --check
	$(ENV) rustfmt --edition 2024 --check $(WASM_CRATES:=/src/lib.rs)
	$(ENV) cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck .ci/run $$(find scripts sql-examples -name '*.sh')
	$(PYTHON_LINTER) ruff format --no-cache --check $(PYTHON_FILES)
	$(PYTHON_LINTER) ruff check --no-cache $(PYTHON_FILES)
	$(PYTHON_LINTER) mypy $(PYTHON_FILES)
	scripts/node.sh eslint .
	scripts/console.sh lint
	scripts/peers.sh lint

console: ## Format the web console's source, and build the files that the server embeds
	@scripts/setup.sh lint
	scripts/console.sh fmt
	scripts/console.sh build

fuzz: ## Fuzz each parser and decoder, for 10 minutes each
	@scripts/setup.sh build
	scripts/fuzz.sh

fmt: ## Format the Rust, Python and Java code
	$(ENV) cargo fmt --all
	$(ENV) rustfmt --edition 2024 $(WASM_CRATES:=/src/lib.rs)
	$(PYTHON_LINTER) ruff format --no-cache $(PYTHON_FILES)
	scripts/peers.sh format

ifeq ($(wildcard $(SHARED)/conformance),)
conformance:
	@echo "Skipping the conformance cases: $(SHARED)/conformance is not there."
else
conformance: build ## Run ksqlDB's test cases from ../shared, if it is there, against tests/conformance
	$(ENV) "$$CARGO_TARGET_DIR/debug/freshet" test $(SHARED)/conformance/{queries,rest,scripts,three-file} \
	  $(SHARED)/scenarios --expected tests/conformance
	$(ENV) "$$CARGO_TARGET_DIR/debug/freshet" test $(SHARED)/conformance/{queries,rest,three-file} --spread \
	  --expected tests/conformance
	$(ENV) FRESHET_KSQLDB_PLANS=$(abspath $(SHARED)/conformance/plans) \
	  cargo test --locked --workspace --test stored_plans -- --ignored --nocapture
endif

bench: ## Measure Freshet beside Kafka Streams, Flink and a copy loop, for hours
	@scripts/setup.sh build wasm kafka
	scripts/bench.sh all $(BENCH_FLAGS)

bench-quick: ## Measure four workloads against Kafka Streams
	@scripts/setup.sh build kafka
	scripts/bench.sh quick $(BENCH_FLAGS)

bench-serving: ## Measure pulls by key beside GET /info and PostgreSQL, and 1,000 push queries, on both logs
	@scripts/setup.sh build kafka postgres
	$(ENV) cargo build --locked --release --bin freshet --bin serving
	$(ENV) env -u FRESHET_TEST_KAFKA $(SERVING)
	$(ENV) FRESHET_KAFKA_HEAP=1g scripts/kafka.sh run -- $(SERVING)

bench-state: ## Measure a record's cost as state grows, and the disk use of an endless windowed stream
	@scripts/setup.sh build
	$(ENV) cargo run --locked --release --bin state

bench-takeover: ## Measure how long outputs pause in the takeover of 10 million keys
	@scripts/setup.sh build kafka
	$(ENV) scripts/kafka.sh run -- cargo test --locked --profile optimized --test e2e -- 10_million_keys --ignored --nocapture
