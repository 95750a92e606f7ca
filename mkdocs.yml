site_name: fastml
strict: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            docstring_style: numpy
            docstring_options: { warnings: false }
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
markdown_extensions:
  - tables
nav:
  - index.md
  - tutorial.md
  - capacity.md
  - moving.md
  - Tables:
      - linear.md
      - regression.md
      - lasso.md
      - logistic.md
      - counts.md
      - inference.md
      - generative.md
      - features.md
      - validation.md
  - Networks:
      - networks.md
      - training.md
      - branches.md
      - convolution.md
      - sequences.md
      - transformers.md
      - pretrained.md
      - autoencoders.md
      - bfloat16.md
  - Unsupervised:
      - clustering.md
      - decomposition.md
      - neighbours.md
      - densities.md
      - semi-supervised.md
  - Recommending:
      - recommenders.md
      - ranking.md
  - Planning and learning:
      - planning.md
      - state-machines.md
      - reinforcement.md
      - environments.md
      - deep-reinforcement.md
      - tabular.md
      - bandits.md
  - Production:
      - files.md
      - serving.md
      - threads.md
      - onnx.md
      - large-data.md
      - distributed.md
      - plots.md
  - Reference:
      - warnings.md
      - api.md
      - performance.md
      - benchmarks.md
      - architecture.md
      - development.md
