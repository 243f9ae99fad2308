# The experiments behind docs/results.md, which `python -m benchmarks.results DATA` runs.
#
# One is either a `command` that prints a table, or a `stage` with changed `params`, which runs once
# for each of its `variants`. Each of its `tables` fills the block of that name in the page.

udg_digits:
  stage: udg
  params:
    udg.settings: [all_correlated]
    udg.test_domains: [blended, uci]
    udg.fractions: [1, 10]
    udg.methods: [moco, darling, farfield]
    udg.baselines: [random, random_matched, hog]
    seeds: [0, 1, 2]
  variants:
    "": {}
    ", `loss=simclr`": {udg.methods: [farfield], udg.baselines: [], udg.farfield.loss: simclr}
  tables:
    udg_digits:
      file: draws
      where: evaluation == "linear"
      rows: "`{method}`{variant}"
      columns: ["Mean {fraction:g}%"]
      value: accuracy

tuned_few_shot: {command: benchmarks.last_blocks DATA/ few_shot}
tuned_unseen: {command: benchmarks.last_blocks DATA/ unseen}

udg_pacs:
  stage: udg
  params: &frozen_udg
    images: DATA/pacs.zip
    recipe: pretrained
    udg.test_domains: all
    udg.fractions: [1, 10]
    udg.methods: [farfield]
    udg.baselines: []
    udg.draws: 1
    seeds: [0, 1, 2]
  variants:
    "": {}
    ", `recipe=views`": {recipe: views, udg.settings: [all_correlated]}
  tables:
    udg_pacs: &settings
      file: draws
      where: evaluation == "linear"
      heading: Setting
      rows: "`{setting}`{variant}"
      columns: ["`{method}` {fraction:g}%"]
      value: accuracy

udg_office:
  stage: udg
  params: {<<: *frozen_udg, images: DATA/office31.zip}
  tables: {udg_office: *settings}

clda_digits:
  stage: clda
  params:
    clda.source: mnist
    clda.target: all
    clda.methods: [s_plus_t, s_plus_t_matched, clda, clda_matched, pooled, farfield]
  tables:
    clda_digits: &targets
      file: runs
      rows: "`{method}`"
      columns: ["→ {target}", Mean]
      value: accuracy

clda_office:
  stage: clda
  params:
    images: DATA/office31.zip
    recipe: pretrained
    clda.source: all
    clda.target: all
    clda.methods: [pooled, s_plus_t, mme, clda, farfield]
    amkl.methods: [fr]
  variants:
    "0": {clda.shots: 0, clda.validation_shots: 0}
    "1": {clda.shots: 1}
    "3": {clda.shots: 3}
  tables:
    office: {<<: *targets, columns: ["{variant}"]}

shifts: {command: benchmarks.shifts DATA/ shifts}
photographs: {command: benchmarks.shifts DATA/ photographs}
maps: {command: benchmarks.maps DATA/}
distilling: {command: benchmarks.distilling DATA/}
starts: {command: benchmarks.starts DATA/}
stated_figures: {command: benchmarks.trust DATA/ stated_figures}
drift: {command: benchmarks.trust DATA/ drift}
suggestions: {command: benchmarks.suggestions DATA/}
unfamiliar: {command: benchmarks.unfamiliar DATA/ flags}
suspects: {command: benchmarks.unfamiliar DATA/ suspects}

clips:
  stage: amkl
  params:
    videos: DATA/jhmdb_arid.zip
    video.backbone: microsoft/xclip-base-patch32
    amkl.source: all
    amkl.target: all
  tables:
    clips:
      file: scores
      where: features in ["st", "both", "both_and_pretrained"]
      rows: "`{method}`"
      columns: ["{features} → {target}"]
      value: map
    clips_weights:
      file: weights
      where: features == "both_and_pretrained" and method in ["amkl", "amkl_cv"]
      rows: "`{method}` → {target}"
      columns: ["{matrix}"]
      value: weight
      scale: 2000  # the mean of a matrix's 20 weights, as their sum in percent
    clips_alignment:
      file: alignment
      heading: Feature
      rows: "{features}"
      columns: ["{level}"]
      value: map

tags: {command: benchmarks.tags DATA/ precision}
adapt_clips: {command: benchmarks.clips adapt DATA/jhmdb_arid.zip}
timeline_weizmann: {command: benchmarks.clips weizmann DATA/weizmann.zip}
timeline_arid: {command: benchmarks.clips arid DATA/jhmdb_arid.zip}

surf:
  stage: features
  params: {features: DATA/office_caltech10_surf}
  tables:
    surf: {<<: *targets, file: scores, columns: [Mean]}
