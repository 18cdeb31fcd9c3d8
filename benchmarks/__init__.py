"""Speed, memory and quality beside peers. Run each from the project folder: python -m benchmarks.NAME."""
