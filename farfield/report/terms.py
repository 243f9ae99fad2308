"""The words of the report that a newcomer may not know."""

COMMON = {
    "points": "Percentage points: 75% is 5 points above 70%.",
    "margin": "The leader's score less the runner-up's. “How sure” gives "
    "its paired 95% interval, and calls the leader better only if all of that is above zero.",
    "seed": "A number that fixes the random choices of one whole run.",
    "draw": "One random choice of the samples whose labels the methods get.",
}
UDG = {
    "domain": "One origin or style of images, such as one camera, or drawings as against photos.",
    "linear probe": "A simple classifier that learns from the labels, on the features of a "
    "network that stays as it is. It shows how good those features are.",
    "tau": "The temperature of the contrastive loss in pretraining. The lower it is, the more "
    "the loss attends to the negatives that most resemble an image.",
    "setting": "Whether the unlabeled and the labeled training images share their domains and "
    "classes (all_correlated), only their domains (domain_correlated), only their classes "
    "(category_correlated), or neither (uncorrelated).",
}
CLIPS = {
    "MAP": "Mean average precision, in percent: how well each class's scores rank its own clips "
    "first, averaged over the classes.",
}
FEATURE_SETS = {
    "st": "Space-time interest points: the edges and motion around places where motion changes.",
    "sift": "SIFT keypoints of still frames: how a scene looks, without its motion.",
    "both": "The features st and sift together.",
    "pretrained": "The features of a pretrained backbone alone.",
    "both_and_pretrained": "The features st, sift and pretrained together.",
}
