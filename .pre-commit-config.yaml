# The linters of .ci/run, from the active environment: pip install -r .ci/lint-requirements.txt
repos:
  - repo: local
    hooks:
      - { id: ruff-check, name: ruff check, language: system, entry: ruff check --fix, types: [python] }
      - { id: ruff-format, name: ruff format, language: system, entry: ruff format, types_or: [python, markdown] }
      - { id: clang-format, name: clang-format, language: system, entry: clang-format -i, files: \.(h|cpp|cuh)$ }
      - { id: mypy, name: mypy, language: system, entry: mypy, types: [python], pass_filenames: false, stages: [pre-push] }
