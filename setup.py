from pathlib import Path

from setuptools import find_packages, setup

EXTRAS = {
    "plot": ["matplotlib>=3.9"],
    "report": ["jinja2>=3.1", "matplotlib>=3.9"],
    "tensorboard": ["tensorboard>=2.20"],
    "tune": ["optuna>=5"],
}
EXPERIMENTS = sorted({package for each in EXTRAS.values() for package in each})

setup(
    name="seqrec-jax",
    description="Fast next-item recommendation in JAX and Flax.",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    version="0.9.1",
    license_expression="Apache-2.0",
    python_requires=">=3.13",  # Colab has it.
    packages=find_packages(include=["seqrec_jax*"]),
    package_data={"seqrec_jax": ["py.typed", "experiments/report/page.html"]},
    install_requires=[
        "absl-py>=2.1",
        "duckdb>=1.4.4",  # It reads the text columns of pandas 3.
        "filelock>=3.30",  # It also locks where the file system has no flock.
        "flatbuffers>=24",
        "flax>=0.12.7",
        "importlib-resources>=6",  # TFDS needs it, and does not install it.
        "jax>=0.11.1",
        "numpy>=2.0",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12.13",
        "psutil>=5.9",
        "rich>=13",
        "scipy>=1.14",
        "tensorflow-datasets>=4.9.10",  # It asks no cloud bucket by default.
    ],
    extras_require={
        **EXTRAS,
        "experiments": EXPERIMENTS,
        "test": [
            *EXPERIMENTS,
            *("ipykernel", "nbclient", "pandas", "playwright", "polars", "pyarrow"),
            *("pytest", "pytest-xdist"),
        ],
        "lint": ["import-linter", "mypy", "ruff"],
    },
    entry_points={"console_scripts": ["seqrec = seqrec_jax.cli.main:main"]},
)
