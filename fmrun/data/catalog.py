"""Each dataset's reader, as an import string so that choosing one doesn't import the others."""

READERS: dict[str, str] = {
    "moons": "fmrun.data.points:moons",
    "gaussians8": "fmrun.data.points:gaussians8",
    "checkerboard": "fmrun.data.points:checkerboard",
    "scurve": "fmrun.data.points:scurve",
    "gmm": "fmrun.data.points:gmm",
    "digits": "fmrun.data.named:digits",
    "mnist": "fmrun.data.named:mnist",
    "fashion_mnist": "fmrun.data.named:fashion_mnist",
    "cifar10": "fmrun.data.named:cifar10",
    "array": "fmrun.data.array:read_array",
    "table": "fmrun.data.table:read_table",
    "folder": "fmrun.data.folder:read_folder",
}
