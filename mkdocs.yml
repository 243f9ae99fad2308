site_name: Farfield
site_description: Visual recognition in a new domain
strict: true
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions:
  # The same anchors as on GitHub, so that a link works in both places.
  - toc: {slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
nav:
  - index.md
  - Tutorials: [tutorial-model.md, tutorial-comparison.md]
  - Making a model: [adapt.md, labels.md, desk.md, trust.md, defects.md, tags.md, starts.md, video.md, models.md, distill.md]
  - Comparing methods: [experiments.md, extending.md]
  - Reference: [data.md, params.md, api.md, devices.md, methods.md, results.md, speed.md, glossary.md, architecture.md]
