# `make lock` moves both locks to the newest versions that pyproject.toml allows. With `make lock UPGRADE=` they change
# only as far as pyproject.toml has. `make test-newest` tries those newest versions without touching the locks.

UPGRADE ?= --upgrade
# Not in .venv, which cannot be installed while pyproject.toml and the lock disagree.
UV_VENV := .tools/uv
COMPILE := $(UV_VENV)/$(SCRIPTS)/uv pip compile --quiet --universal --python-version 3.11 $(UPGRADE) \
	--no-annotate --custom-compile-command "make lock"

.PHONY: lock test-newest

$(UV_VENV)/installed:
	$(PYTHON) -m venv $(UV_VENV)
	$(UV_VENV)/$(SCRIPTS)/python -m pip install --quiet "uv>=0.14,<0.15"
	touch $@

lock: $(UV_VENV)/installed
	$(COMPILE) pyproject.toml --all-extras --output-file constraints.txt
	printf '%s\n' $(V100_PINS) | $(COMPILE) training/pyproject.toml --all-extras --constraint - \
		--output-file constraints-v100.txt

test-newest:
	rm -rf .venv-newest
	$(MAKE) test VENV=.venv-newest LOCKED=
