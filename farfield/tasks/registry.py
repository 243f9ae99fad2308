"""Each task, by the name under which a model's file stores it."""

from farfield.tasks.base import Task
from farfield.tasks.inspection import Inspection
from farfield.tasks.single_label import SingleLabel
from farfield.tasks.tags import Tags

TASKS: dict[str, Task] = {task.name: task for task in (SingleLabel(), Inspection(), Tags())}
