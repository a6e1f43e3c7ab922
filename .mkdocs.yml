# Build with: mkdocs build -f .mkdocs.yml
site_name: sklearn_hybrid
site_dir: build/site
strict: true
theme: readthedocs
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - migration.md
  - models.md
  - solvers.md
  - standard-errors.md
  - sequences.md
  - images.md
  - minimize.md
  - large-data.md
  - benchmarks.md
  - architecture.md
  - api.md
  - changelog.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/shared_paragraphs.py]
            docstring_style: numpy
            docstring_options:
              warnings: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_", "!^set_.*_request$", "!^get_metadata_routing$"]
