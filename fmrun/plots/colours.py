"""The colours that all drawings share."""

BLUE, ORANGE = "#1f6fb5", "#e08a1e"
LIGHT_GREY, GREY, DARK_GREY = "#cfd3d8", "#b5b5b5", "#555555"
