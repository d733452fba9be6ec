site_name: crowdveil
site_description: Publish where crowds are without revealing where people are.
site_dir: build/site
# The site opens from disk, with no server and no network.
use_directory_urls: false
hooks: [docs/api_page.py]
exclude_docs: "*.py*"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Overview: index.md
  - tutorial.md
  - privacy.md
  - Guides:
      - guides/counting.md
      - guides/events.md
      - guides/flows.md
      - guides/totals.md
      - guides/export.md
      - guides/pages.md
      - guides/private-area.md
      - guides/scale.md
      - guides/ledger.md
      - guides/append.md
      - guides/nightly.md
      - guides/config.md
      - guides/hot-spots.md
      - guides/queries.md
      - guides/fleets.md
      - guides/audit.md
      - guides/compare.md
      - guides/epsilon-audit.md
      - guides/least-leakage.md
      - guides/obfuscate.md
      - guides/finite-models.md
      - guides/training.md
  - Reference:
      - reference/commands.md
      - reference/input-formats.md
      - reference/release-folder.md
      - reference/stored-formats.md
      - reference/limits.md
      - reference/api.md
  - Methods:
      - methods/dp-mechanism.md
      - methods/estimator.md
      - methods/flows.md
      - methods/hot-spots.md
      - methods/fleets.md
      - methods/attacks.md
      - methods/least-leakage.md
      - methods/finite-models.md
      - methods/learned-mechanisms.md
      - methods/papers.md
      - benchmarks.md
