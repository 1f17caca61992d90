# Third-party libraries of the jobs, with CUDA. torch comes as a wheel, which carries CUDA
# even when it is installed on a login node that has no GPU.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - filelock=4.2.0
  - huggingface_hub=1.32.0
  - jinja2=3.1.6
  - lightgbm=4.7.0
  - matplotlib-base=3.11.2
  - mlxtend=0.24.0
  - numpy=2.4.6
  - openpyxl=3.1.5
  - pandas=3.0.6
  - pillow=12.3.0
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - requests=2.34.2
  - safetensors=0.8.0
  - scikit-learn=1.9.1
  - scipy=1.17.1
  - seaborn=0.13.2
  - tenacity=9.2.1
  - threadpoolctl=3.7.0
  - tqdm=4.70.1
  - pip
  - pip:
      # conda-forge's builds of these two are older.
      - chardet==7.8.0
      - pyreadstat==1.3.9
      - gdown==7.0.0
      # conda-forge's build is older, and trusts types that are unsafe to load.
      - skops==0.16.0
      - torch==2.14.1
      - torchvision==0.29.1
      - timm==1.0.27
      - tokenizers==0.23.1
      - transformers==5.17.0
