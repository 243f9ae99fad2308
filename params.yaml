# Edit a value here, or set it for one run with `dvc exp run -S key=value`. See docs/params.md.
version: 1

# A known data set's name, the path of your own, or `none` to turn off the experiments that read it.
images: digits  # pacs, office_home, office_31, office_caltech10, domainnet
videos: moving_digits  # kth
features: none  # office_caltech10_surf
skip_unreadable: false

recipe: quick  # `pretrained` is the one for real work; also views, tuned and paper
tau: 0.25  # the temperature of contrastive pretraining
seed: 0
seeds: []  # several, such as [0, 1, 2], repeat each run in place of `seed`
device: auto

udg:  # a domain never seen
  settings: [all_correlated, domain_correlated, category_correlated, uncorrelated]
  methods: [moco, darling, darling_matched, farfield]  # also adco
  baselines: [random, erm, hog]
  # A list is held out together, and a list of lists in turn. `all` takes each domain in turn, and
  # `auto` the last by name.
  test_domains: auto
  fractions: [1, 5, 10, 100]  # the percentages of the labels
  draws: 3  # how many draws of each fraction to average
  finetune: false  # also fine-tune each encoder
  finetune_draws: 1  # on how many of the draws fine-tuning and erm train a network
  # How AdCo's and DARLING's negatives are trained. `farfield` may have a bank of its own.
  bank: {temperature: 0.1, learning_rate: 3, momentum: 0.9}  # the published 0.02 collapses in long runs
  # For all methods but farfield. One listed as NAME_matched takes farfield's instead.
  conditions: {edges: false, colour: 0, bend: 0, soften: 0, keep_projector: false}
  farfield:
    {edges: true, colour: 0.3, bend: 0.15, soften: 1.5, keep_projector: true, loss: darling, neighbours: 0}
  export: auto  # the method whose model is saved; `auto` chooses on validation data

clda:  # a few labeled target images
  # Each is a domain, or `all` for every pair. `auto` goes from the largest domain to the smallest.
  source: auto
  target: auto
  shots: 3  # labeled target images a class; 0 compares the methods that need none
  validation_shots: 3  # further ones, which choose the exported method
  lists: {source: null, labeled: null, unlabeled: null, validation: null}  # a published split
  # Also clda_cosine and clda_softmax, which fix CLDA's similarity, and clda_clusters and
  # clda_instances, which keep one of its terms. docs/methods.md has more.
  methods: [s_plus_t, ent, mme, clda, clda_matched, farfield]
  similarity: softmax  # This and the next four are CLDA's constants.
  alpha: 1
  beta: 4
  tau: 5
  rho: 0.1
  entropy_weight: 0.1  # in ent and mme
  conditions: {edges: false, colour: 0}  # as in `udg`
  # The teacher's momentum, the confidence that its labels need, the weight of their loss, and
  # whether to balance them toward `estimated` or `equal` class shares.
  farfield:
    {edges: true, colour: 0.3, teacher: 0.95, confidence: 0.8, consistency: 1, balance: true, shares: estimated}
  kernel_source_shots: 40  # source images a class for the kernel methods
  export: auto

amkl:  # a few labeled target clips; the solver's keys serve all the kernel methods
  source: auto
  target: auto
  shots: 3
  draws: 5  # how often the labeled target clips are drawn
  methods: [svm_t, svm_at, fr, asvm, mkl, dtsvm, amkl, amkl_cv, farfield]
  C: 1  # the SVMs' penalty on errors
  theta: 0.00001  # the weight of the margin against the MMD
  prelearned_penalty: 20  # the paper's lambda
  epsilon: 0.0001  # the damping of the first Newton step
  max_rounds: 15  # of Adaptive MKL's solver
  farfield: {weigh: true, rounds: 3, balance: 0.8}
  export: auto

video:
  extract:
    short_side: 144  # Larger frames are shrunk to this.
    spatial_scales: [2, 4, 8, 16]  # Harris3D's variances in space
    temporal_scales: [2, 4]  # and in time
    points_per_frame: 20  # the most space-time features to keep, strongest first
    sift_rate: 2  # sampled frames a second
    sift_per_frame: 300  # the most SIFT features to keep
  words: {st: 1000, sift: 2500, samples: 100000}  # the codebooks' sizes, and the descriptors that k-means sees
  backbone: null  # such as facebook/dinov2-small; it adds `pretrained` and `both_and_pretrained`
  backbone_size: 224  # its input size

precomputed:  # the kernel methods on `features`; published splits take precedence over these
  source: all
  target: all
  shots: 3
  draws: 20
  source_shots: null  # source samples a class
  # `standard` takes z-scores in each domain, `histogram` takes square roots first, and `none` does
  # nothing. `auto` is `histogram` unless a value is negative.
  scaling: auto

deploy:  # `farfield adapt` as a stage
  source: digits/mnist  # a folder of <class>/ folders, a list of them, or `none`
  target: digits/uci
  labels: null  # a table of path, class and optionally purpose
  method: auto
  backbone: auto  # DINOv2-small with SigLIP 2, or hog for the built-in digits; or `fast`
  weights: null  # a file, for the architecture that `backbone` names
  classes: null  # names, or a mapping to descriptions
  teacher: null  # a table of your classifier's scores, or its name or folder
  shares: null  # even, source, or a mapping from class to share
  recall: null  # a mapping from class to the share of it that must be found
  accuracy: null  # how often the answers that are not marked `review` must be right
  normal: null  # the class that has no defects, or a folder of its images
  false_alarms: null  # the share of normal images that may be given another class; null is 0.05
  tags: false  # true if an image may have several classes
  distill: false  # true, or a backbone's name: also make a small model, in models/deploy/small

compute:
  workers: auto  # processes on this machine; `auto` is one for each core
  scheduler: null  # a Dask scheduler's address
  compile: fused  # how a GPU augments: none, fused (torch.compile) or graphs (CUDA graphs too)
  deterministic: false  # on a GPU: slower kernels that repeat exactly
  checkpoint_seconds: 30  # the time between checkpoints
  processes: 1  # for pretraining under torchrun, on each node
  nodes: 1
  rendezvous: null  # HOST:PORT of the first node

recipes:
  quick:  # a small CNN from scratch, for CPUs
    backbone: small_cnn
    weights: scratch
    clda_backbone: null
    clda_weights: null
    frozen: false
    image_size: 24
    # The least crop area, the rotation in degrees, the strength of jitter and hue, the chance of grey and blur.
    augment: {crop: 0.6, rotation: 15, flip: false, jitter: 0.4, hue: 0.1, grey: 0.2, blur: 0}
    pretrain:
      steps: 600  # A setting that sees a share of the images gets that share of the steps.
      batch_size: 128
      optimizer: adamw  # or sgd, nesterov
      learning_rate: 0.006  # It warms up for 5% of the steps, and decays on a cosine.
      backbone_rate: 1  # the backbone's share of that rate
      weight_decay: 0.0001
      negatives: 1024  # over all banks
      key_momentum: 0.9
      projector_width: 128
    supervised:
      steps: 250
      batch_size: 64
      optimizer: adamw
      learning_rate: 0.006
      backbone_rate: 1
      weight_decay: 0.0001
    adapt:
      steps: 360
      batch_size: 24
      unlabeled_batch_size: 64
      optimizer: adamw
      learning_rate: 0.004
      backbone_rate: 1
      weight_decay: 0.0001

  paper:  # the papers' networks, for a GPU
    backbone: resnet18
    weights: scratch
    clda_backbone: resnet34
    clda_weights: pretrained
    frozen: false
    finetune_from: 10  # percent of the labels; with fewer, the score is a linear probe's
    image_size: 224
    augment: {crop: 0.2, rotation: 0, flip: true, jitter: 0.4, hue: 0.1, grey: 0.2, blur: 0.5}
    pretrain:
      steps: 25000
      batch_size: 256
      optimizer: sgd
      learning_rate: 0.03
      backbone_rate: 1
      weight_decay: 0.0001
      negatives: 4096
      key_momentum: 0.999
      projector_width: 512
    supervised:
      steps: 2000
      batch_size: 128
      optimizer: sgd
      learning_rate: 0.03
      backbone_rate: 1
      weight_decay: 0.0001
    adapt:
      steps: 20000
      batch_size: 24
      unlabeled_batch_size: 96
      optimizer: nesterov
      learning_rate: 0.01
      backbone_rate: 0.1
      weight_decay: 0.0005

  pretrained:  # a frozen backbone, whose features are computed once
    backbone: facebook/dinov2-small
    weights: pretrained
    clda_backbone: null
    clda_weights: null
    frozen: true
    image_size: 224
    augment: {crop: 0.5, rotation: 0, flip: true, jitter: 0.4, hue: 0.1, grey: 0.2, blur: 0.5}
    pretrain:  # this block and the next apply with `frozen: false`
      steps: 1000
      batch_size: 64
      optimizer: adamw
      learning_rate: 0.001
      backbone_rate: 0.01
      weight_decay: 0.01
      negatives: 4096
      key_momentum: 0.99
      projector_width: 512
    supervised:
      steps: 500
      batch_size: 32
      optimizer: adamw
      learning_rate: 0.001
      backbone_rate: 0.01
      weight_decay: 0.01
    adapt:
      steps: 400
      batch_size: 24
      unlabeled_batch_size: 96
      optimizer: adamw
      learning_rate: 0.001
      backbone_rate: 0.01
      weight_decay: 0.01

  views:  # what `farfield adapt` sees: DINOv2's layers and SigLIP 2, frozen
    backbone: facebook/dinov2-small
    weights: pretrained
    frozen: true
    views: true
    second_backbone: google/siglip2-base-patch16-224  # null is `--backbone fast`
    image_size: 224
    adapt:
      steps: 400
      batch_size: 24
      unlabeled_batch_size: 96
      optimizer: adamw
      learning_rate: 0.001
      backbone_rate: 0.01
      weight_decay: 0.01

  tuned:  # DINOv2's last blocks train, on tokens that the others give once
    backbone: facebook/dinov2-small
    weights: pretrained
    clda_backbone: null
    clda_weights: null
    frozen: false
    trained_blocks: 2
    image_size: 224
    augment: {crop: 0.5, rotation: 0, flip: true, jitter: 0.4, hue: 0.1, grey: 0.2, blur: 0.5}
    pretrain:
      steps: 100
      batch_size: 32
      optimizer: adamw
      learning_rate: 0.002
      backbone_rate: 0.05
      weight_decay: 0.01
      negatives: 256
      key_momentum: 0.9
      projector_width: 512
    supervised:
      steps: 100
      batch_size: 32
      optimizer: adamw
      learning_rate: 0.002
      backbone_rate: 0.05
      weight_decay: 0.01
    adapt:
      steps: 100
      batch_size: 8
      unlabeled_batch_size: 16
      optimizer: adamw
      learning_rate: 0.002
      backbone_rate: 0.05
      weight_decay: 0.01
