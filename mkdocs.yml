site_name: fastelm
site_dir: build/site
use_directory_urls: false  # so that the pages open from disk, without a server

theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from the network

nav:
  - index.md
  - Jobs: [fraud.md, credit.md, batch.md, serving.md]
  - Look-up:
      - data.md
      - cli.md
      - validation.md
      - effort.md
      - regression.md
      - sklearn.md
      - large-data.md
      - methods.md
      - model-files.md
      - api.md
  - Results: [performance.md, published.md]
  - Maintainers: [architecture.md]

# `mkdocs build --strict` fails on a warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            # These would show private names.
            show_bases: false
            show_overloads: false
            show_source: false
