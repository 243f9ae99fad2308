# Short forms of `python make.py TASK`, for those who have make.
PYTHON ?= python3
TASKS = run install test lint docs bench floors

.PHONY: $(TASKS)
$(TASKS):
	$(PYTHON) make.py $@
