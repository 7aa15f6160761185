BIN := .venv/bin
UV := .uv/bin/uv
CHROMIUM := command -v chromium || command -v chromium-browser || command -v google-chrome
# Debian keeps nginx there, off an ordinary user's path.
export PATH := $(PATH):/usr/sbin
# Python compiles the few modules that are used, once. Compiling all of them at install takes a minute.
unexport PYTHONDONTWRITEBYTECODE

# CPU=1 takes PyTorch's build without the CUDA libraries.
install = $(UV) pip install --python .venv --constraints constraints.txt --build-constraints constraints.txt \
	$(if $(CPU),--torch-backend cpu) --editable '$(1)'
system_package = command -v $(1) \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq $(1); } \
	|| { command -v brew && brew install $(1); } \
	|| { sudo apt-get update -qq && sudo apt-get install -qq $(1); }

.PHONY: demo test lint docs lock benchmark programs browser

demo: .venv/ready
	$(BIN)/st demo

# The files share the cores, so idle threads must not spin. Training is quicker if freed memory is kept.
test: .venv/ready-dev programs browser
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=1000000000 \
		$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/ready-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/python -m tests.support.cli_reference

# Moves every package in constraints.txt to its latest release within the ranges of pyproject.toml.
lock: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --upgrade --no-annotate --quiet \
		--python-version $$(cat .python-version) --custom-compile-command 'make lock' --output-file constraints.txt

# make benchmark TALKS=DIRECTORY TEXTS=DIRECTORY [ARGS='live --cases base --streams 16']
benchmark: .venv/ready-dev
	@$(call install,.[benchmark]) --quiet
	@$(BIN)/python -m benchmarks $(ARGS) $(if $(TALKS),--talks "$(TALKS)") $(if $(TEXTS),--texts "$(TEXTS)")

# The tests train on espeak-ng's speech. They start their own nginx, so the one that Debian starts is stopped.
programs:
	@$(call system_package,espeak-ng)
	@command -v nginx || { { $(call system_package,nginx); } \
		&& { $$([ "$$(id -u)" = 0 ] || echo sudo) systemctl disable --now nginx 2>/dev/null || true; }; }
	@$(CHROMIUM) || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq chromium; } || true

# Playwright's own, if the system has none.
browser: .venv/ready-dev programs
	@$(CHROMIUM) || $(BIN)/playwright install chromium

# uv finds the Python of .python-version, or downloads it. Any python3 can install uv.
$(UV):
	python3 -m venv .uv
	.uv/bin/pip install --quiet --constraint constraints.txt uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --clear --seed .venv

.venv/ready: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(call install,.)
	touch $@

.venv/ready-dev: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(call install,.[dev])
	touch .venv/ready $@
