# `make install-v100`: a training node with V100s. They need an older torch, so it has a venv of its own (about 7 GB),
# which gets only the training package.

V100_VENV ?= .venv-v100
# PyPI's later builds of torch have no kernels for the V100 (sm_70).
V100_PINS := torch==2.10.0

.PHONY: install-v100
install-v100: $(V100_VENV)/installed
	@echo "Train with $(V100_VENV)/bin/wildnav-model"

$(V100_VENV)/installed: pyproject.toml training/pyproject.toml constraints-v100.txt
	$(PYTHON) -m venv $(V100_VENV)
	$(V100_VENV)/bin/python -m pip install --quiet --constraint constraints-v100.txt --editable "./training[deepspeed,s3]"
	@# torch.cuda.get_arch_list() is empty on a machine without a GPU, such as a login node.
	@$(V100_VENV)/bin/python -c "import sys, torch; \
	sys.exit(0 if torch.version.cuda and 'sm_70' in torch._C._cuda_getArchFlags().split() else \
	f'torch {torch.__version__} has no V100 kernels (sm_70). Remove $(V100_VENV), and install on x86-64 Linux from PyPI.')"
	touch $@
