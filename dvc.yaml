# check_params writes a stamp for each stage: the params, code, methods and files of yours that
# the stage uses. A stage reruns when its stamp or one of its inputs changes.
stages:
  check_params:
    cmd: python -m pipeline.stages.check_params
    always_changed: true
    outs: [{data/stamps: {cache: false}}]

  # Images
  list_images:
    cmd: python -m pipeline.stages.list_images
    deps: [data/stamps/list_images.json]
    outs: [data/images/listing.csv]
  decode_images:
    cmd: python -m pipeline.stages.decode_images
    deps:
      - data/stamps/decode_images.json
      - data/images/listing.csv
    outs:
      - data/images/pixels.npy
      - data/images/preprocessor.json
      - data/images/manifest.csv
      - data/images/unreadable.csv
  prepare_backbone:
    foreach: [udg, clda]
    do:
      cmd: python -m pipeline.stages.prepare_backbone ${item}
      deps:
        - data/stamps/prepare_backbone@${item}.json
        - data/images/preprocessor.json
        - data/images/pixels.npy
      outs:
        - data/backbones/${item}

  # A domain never seen
  split_udg:
    cmd: python -m pipeline.stages.split_udg
    deps:
      - data/stamps/split_udg.json
      - data/images/manifest.csv
    outs: [data/udg/splits]
  pretrain:
    foreach: ${udg.methods}
    do:
      cmd: python -m pipeline.stages.pretrain ${item}
      deps:
        - data/stamps/pretrain@${item}.json
        - data/images/manifest.csv
        - data/images/pixels.npy
        - data/backbones/udg
        - data/udg/splits
      outs:
        - data/udg/encoders/${item}
  evaluate:
    foreach: ${udg.methods}
    do:
      cmd: python -m pipeline.stages.evaluate ${item}
      deps:
        - data/stamps/evaluate@${item}.json
        - data/images/pixels.npy
        - data/backbones/udg
        - data/udg/splits
        - data/udg/encoders/${item}
      outs:
        - data/udg/scores/${item}
  evaluate_baselines:
    cmd: python -m pipeline.stages.evaluate_baselines
    deps:
      - data/stamps/evaluate_baselines.json
      - data/images/pixels.npy
      - data/backbones/udg
      - data/udg/splits
    outs: [data/udg/baselines]
  udg:
    cmd: python -m pipeline.stages.udg
    deps:
      - data/stamps/udg.json
      - data/udg/splits
      - data/udg/encoders
      - data/udg/scores
      - data/udg/baselines
    outs: [reports/udg, models/udg]
    metrics: [{reports/udg.json: {cache: false}}]
    plots:
      - reports/plots/udg_loss.csv:
          {cache: false, template: curves, x: step, y: loss, title: Pretraining loss}
      - reports/plots/udg_accuracy.csv:
          {cache: false, template: curves, x: fraction, y: accuracy, title: Accuracy by share of the labels}

  # A few labeled images
  split_clda:
    cmd: python -m pipeline.stages.split_clda
    deps:
      - data/stamps/split_clda.json
      - data/images/manifest.csv
    outs: [data/clda/splits]
  adapt:
    cmd: python -m pipeline.stages.adapt
    deps:
      - data/stamps/adapt.json
      - data/images/pixels.npy
      - data/backbones/clda
      - data/clda/splits
    outs: [data/clda/classifiers]
  fit_on_features:
    cmd: python -m pipeline.stages.fit_on_features
    deps:
      - data/stamps/fit_on_features.json
      - data/backbones/clda
      - data/clda/splits
    outs: [data/clda/on_features]
  clda:
    cmd: python -m pipeline.stages.clda
    deps:
      - data/stamps/clda.json
      - data/backbones/clda
      - data/clda/splits
      - data/clda/classifiers
      - data/clda/on_features
    outs: [reports/clda, models/clda]
    metrics: [{reports/clda.json: {cache: false}}]
    plots:
      - reports/plots/clda_terms.csv:
          {cache: false, template: curves, x: step, y: value, title: Few-shot training}

  # Video events
  list_videos:
    cmd: python -m pipeline.stages.list_videos
    deps: [data/stamps/list_videos.json]
    outs: [data/videos/manifest.csv, data/videos/unreadable.csv]
  split_clips:
    cmd: python -m pipeline.stages.split_clips
    deps:
      - data/stamps/split_clips.json
      - data/videos/manifest.csv
    outs: [data/videos/splits]
  extract_features:
    cmd: python -m pipeline.stages.extract_features
    deps:
      - data/stamps/extract_features.json
      - data/videos/manifest.csv
    outs: [data/videos/features]
  embed_frames:
    cmd: python -m pipeline.stages.embed_frames
    deps:
      - data/stamps/embed_frames.json
      - data/videos/manifest.csv
    outs: [data/videos/frame_features]
  fit_codebooks:
    cmd: python -m pipeline.stages.fit_codebooks
    deps:
      - data/stamps/fit_codebooks.json
      - data/videos/manifest.csv
      - data/videos/features
    outs: [data/videos/codebooks.safetensors]
  measure_distances:
    cmd: python -m pipeline.stages.measure_distances
    deps:
      - data/stamps/measure_distances.json
      - data/videos/manifest.csv
      - data/videos/features
      - data/videos/codebooks.safetensors
    outs: [data/videos/distances]
  amkl:
    cmd: python -m pipeline.stages.amkl
    deps:
      - data/stamps/amkl.json
      - data/videos/splits
      - data/videos/codebooks.safetensors
      - data/videos/distances
      - data/videos/frame_features
    outs: [reports/amkl, models/amkl]
    metrics: [{reports/amkl.json: {cache: false}}]
    plots:
      - reports/plots/amkl_objective.csv:
          {cache: false, template: curves, x: round, y: objective, title: The objective G}
  illustrate_clips:
    cmd: python -m pipeline.stages.illustrate_clips
    deps:
      - data/stamps/illustrate_clips.json
      - data/videos/manifest.csv
      - data/videos/splits
      - data/videos/features
      - data/videos/distances
    outs: [data/videos/examples.safetensors]

  # Precomputed features, and the report
  features:
    cmd: python -m pipeline.stages.features
    deps: [data/stamps/features.json]
    outs: [reports/features]
    metrics: [{reports/features.json: {cache: false}}]
  report:
    cmd: python -m pipeline.stages.report
    deps:
      - data/stamps/report.json
      - data/images/pixels.npy
      - data/images/manifest.csv
      - data/images/unreadable.csv
      - data/videos/manifest.csv
      - data/videos/unreadable.csv
      - data/udg/splits
      - data/udg/scores
      - data/udg/baselines
      - data/clda/splits
      - data/videos/splits
      - data/videos/examples.safetensors
      - reports/udg
      - reports/clda
      - reports/amkl
      - reports/features
      - models/udg
      - models/clda
      - models/amkl
    outs: [reports/index.html, reports/tables]

  # Use: a model for a target with few labels or none
  deploy:
    cmd: python -m pipeline.stages.deploy
    deps: [data/stamps/deploy.json]
    outs: [models/deploy]
    metrics: [{reports/deploy.json: {cache: false}}]
