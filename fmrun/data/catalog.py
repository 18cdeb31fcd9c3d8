"""Each dataset's reader, as an import string so that choosing one doesn't import the others."""

READERS: dict[str, str] = {
    "moons": "fmrun.data.builtin.points:moons",
    "gaussians8": "fmrun.data.builtin.points:gaussians8",
    "checkerboard": "fmrun.data.builtin.points:checkerboard",
    "scurve": "fmrun.data.builtin.points:scurve",
    "gmm": "fmrun.data.builtin.points:gmm",
    "digits": "fmrun.data.builtin.public:digits",
    "mnist": "fmrun.data.builtin.public:mnist",
    "fashion_mnist": "fmrun.data.builtin.public:fashion_mnist",
    "cifar10": "fmrun.data.builtin.public:cifar10",
    "array": "fmrun.data.array:read_array",
    "table": "fmrun.data.tables.table:read_table",
    "folder": "fmrun.data.images.folder:read_folder",
}
