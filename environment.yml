# From the project's folder: conda env create -f environment.yml && conda activate pulse && pulse run
name: pulse
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - jupyterlab>=4
  - matplotlib-base>=3.9
  - numpy>=2
  - pandas>=3
  - pyarrow>=18
  - python-docx>=1.1
  - scikit-learn>=1.6
  - scipy>=1.14
  - seaborn>=0.13
  - statsmodels>=0.14
  - tqdm>=4.66
  - pip
  - pip:
      # Brings the rest of pyproject.toml. conda-forge's anthropic and mcp are a major version behind.
      - -e .[test]
