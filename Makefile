PYTHON := .dev/python/bin/python

.PHONY: setup
setup:
	@python3 -m dev.bootstrap
