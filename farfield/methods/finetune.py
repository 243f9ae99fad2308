from farfield.methods.mean_teacher import MeanTeacher


class Finetune(MeanTeacher):
    """`mean_teacher` with the whole backbone trained, for data unlike web photographs."""

    name = "finetune"
    needs = ("pixels",)
    preference = 0
