// The colors that both the shaders and the legend use.

export const BACKGROUND_COLOR = "#3b424d";
export const NEUTRAL_COLOR = "#c4c7cc";
export const ERASED_COLOR = "#000000";
export const GIVEN_COLOR = "#5b8fd6";
export const MATCH_COLOR = "#ff3d9a";
export const VALUE_RAMP = ["#6a6ae8", "#35b7d9", "#6fd66f", "#f5e04a", "#f2703b"]; // bright, for the dark background
export const INTENSITY_RAMP = ["#5c5c5c", "#ffffff"];
export const CONFIDENCE_RAMP = ["#d7191c", "#fdae61", "#f2f2e6"];

/**
 * Return red, green and blue in 0..255.
 * @param {string} color  as #rrggbb
 */
export function parseColor(color) {
  return [1, 3, 5].map((start) => parseInt(color.slice(start, start + 2), 16));
}
