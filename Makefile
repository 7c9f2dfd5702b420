PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
# Generated code refuses a runtime older than its generator, so the generator stays at our lower bound.
GENERATOR := grpcio-tools==1.68.1 mypy-protobuf==3.6.0
WIRE_OUT ?= .
# Two test processes fill two cores, and idle BLAS threads would spin beside them.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
# The suites of `make bench` that have a runner of their own.
TERMS := fronts risk scenarios

.PHONY: run test test-all lint wire bench clean

run: .venv/installed
	$(BIN)/zonat run examples/clinic/study.toml --db "$$(mktemp -d)/clinic.db"

# Many tests start a process, which would compile the sources again wherever Python is told to keep no bytecode.
test: .venv/installed-dev .venv-protoc/installed
	$(BIN)/python -m compileall -q zonat_client zonat_server
	$(PYTEST)

test-all: .venv/installed-dev .venv/installed-simopt .venv-protoc/installed
	$(PYTEST) -m ""

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos

wire: .venv-protoc/installed
	PATH="$(CURDIR)/.venv-protoc/bin:$$PATH" .venv-protoc/bin/python -m grpc_tools.protoc -Izonat_client/wire=protos \
		--python_out=$(WIRE_OUT) --mypy_out=$(WIRE_OUT) --grpc_python_out=$(WIRE_OUT) \
		zonat_client/wire/zonat/v1/zonat.proto

bench: .venv/installed-bench
	$(if $(filter-out $(TERMS),$(or $(ARGS),all)),$(BIN)/python -m tests.benchmarks.quality $(filter-out $(TERMS),$(ARGS)))
	$(if $(filter $(TERMS),$(or $(ARGS),$(TERMS))),$(BIN)/python -m tests.benchmarks.terms $(filter $(TERMS),$(ARGS)))

clean:
	rm -rf .venv .venv-protoc

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ .venv/installed

.venv-protoc/installed:
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/python -m pip install --quiet $(GENERATOR)
	touch $@
