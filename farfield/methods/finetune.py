from farfield.methods.mean_teacher import MeanTeacher


class Finetune(MeanTeacher):
    """`mean_teacher` with the backbone trained: DINOv2's last blocks, or all of another."""

    name = "finetune"
    needs = ("pixels",)
    preference = 0
    folds = 2  # Each is a training of its own.
