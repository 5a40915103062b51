// GLSL for the two passes: points into a texture, then eye-dome lighting onto the canvas.

import { MAX_CLIP_PLANE_COUNT } from "./clipping.js";
import * as colors from "./colors.js";
import * as protocol from "./protocol.js";

/** @import { ColorMode } from "./state.js" */

/** @type {ColorMode[]} the shader's `colorMode` is an index into this list */
export const COLOR_MODES = ["result", "labels", "changes", "confidence", "objects", "colour", "intensity", "height"];
export const QUESTION_RING_RADIUS = 16; // CSS pixels

/** @param {string} color */
function formatColor(color) {
  return `(vec3(${colors.parseColor(color).join(", ")}) / 255.0)`;
}

/**
 * @param {string} name
 * @param {string[]} stops
 */
function formatRampFunction(name, stops) {
  return `vec3 ${name}(float fraction) {
  vec3 stops[${stops.length}] = vec3[](${stops.map(formatColor).join(", ")});
  float position = clamp(fraction, 0.0, 0.9999) * ${stops.length - 1}.0;
  return mix(stops[int(position)], stops[int(position) + 1], fract(position));
}`;
}

export const POINT_VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec4 appearance;  // red, green, blue, intensity
layout(location = 2) in uint label;
uniform mat3 rotation;      // to CSS pixels
uniform vec3 target;
uniform vec3 viewSize;      // width, height and depth range in CSS pixels
uniform float pixelRatio;
uniform float pointSize;    // CSS pixels
uniform vec2 heightRange;
uniform int colorMode;
uniform int scanColorMode;
uniform int clipPlaneCount;
uniform vec4 clipPlanes[${MAX_CLIP_PLANE_COUNT}];
uniform bool hasObjectColors;  // in this node's labels
uniform bool hasSimilarities;  // likewise
uniform int minSimilarity;
uniform bool hasFocus;         // a suggested point, or the center of a suspect region
uniform vec3 focusPosition;
uniform float focusRadius;     // CSS pixels that stay visible in front of it
uniform sampler2D palette;  // a texel for each class id; alpha is 0 for a hidden class
flat out vec3 color;
flat out float markerRadius;

${COLOR_MODES.map((mode, index) => `const int ${mode.toUpperCase()} = ${index};`).join("\n")}
${Object.entries(protocol.LabelSource)
  .map(([name, value]) => `const uint SOURCE_${name} = ${value}u;`)
  .join("\n")}
const float MARKER_SIZE = 11.0;
const float MARKER_FILL_RADIUS = 0.3;
const float SCAN_BLEND = 0.22;          // the scan's brightness shows through the class colors by this much
const float MATCH_SCAN_BLEND = 0.6;     // around the matches of a search
const float MATCH_DEPTH_SHARE = 0.1;    // the front part of the depth range, into which they are compressed
const float PAINTED_BRIGHTNESS = 0.72;
const float PAINTED_TINT = 0.45;
const float CUTAWAY_RADIUS = ${5 * QUESTION_RING_RADIUS}.0;
const float HUE_STEP = 0.618034;        // the golden ratio, which keeps the hues of consecutive objects far apart
const vec3 MATCH = ${formatColor(colors.MATCH_COLOR)};
const vec3 NEUTRAL = ${formatColor(colors.NEUTRAL_COLOR)};
${formatRampFunction("getValueColor", colors.VALUE_RAMP)}
${formatRampFunction("getIntensityColor", colors.INTENSITY_RAMP)}
${formatRampFunction("getConfidenceColor", colors.CONFIDENCE_RAMP)}

vec3 getScanColor(int mode) {
  if (mode == COLOUR) return appearance.rgb;
  if (mode == INTENSITY) return getIntensityColor(appearance.a);
  return getValueColor((position.z - heightRange.x) / (heightRange.y - heightRange.x));
}

vec3 getObjectColor(uint index) {
  vec3 rgb = clamp(abs(6.0 * fract(float(index) * HUE_STEP + vec3(0.0, 2.0, 1.0) / 3.0) - 3.0) - 1.0, 0.0, 1.0);
  return mix(vec3(1.0), rgb, 0.55 + 0.15 * float(index % 3u)) * (1.0 - 0.25 * float(index % 2u));
}

bool isMatch() {
  return int(label >> ${protocol.DETAIL_SHIFT}) >= minSimilarity;
}

vec3 getPointColor(vec3 classColor, bool hasClass, uint source) {
  vec3 scanColor = getScanColor(colorMode >= COLOUR ? colorMode : scanColorMode);
  float brightness = scanColorMode == HEIGHT ? 1.0 : dot(scanColor, vec3(1.0 / 3.0));
  float shade = mix(1.0, brightness, SCAN_BLEND);
  if (hasSimilarities) return isMatch() ? MATCH : NEUTRAL * mix(1.0, brightness, MATCH_SCAN_BLEND);
  if (colorMode >= COLOUR && source == SOURCE_CLICKED) return classColor;
  if (colorMode >= COLOUR) return mix(scanColor, classColor, source == SOURCE_PAINTED ? PAINTED_TINT : 0.0);
  uint objectIndex = hasObjectColors ? label >> ${protocol.DETAIL_SHIFT} : 0u;
  if (colorMode == OBJECTS || hasObjectColors) return shade * (objectIndex > 0u ? getObjectColor(objectIndex) : NEUTRAL);
  if (colorMode == LABELS) return source >= SOURCE_FILE ? classColor : NEUTRAL * shade;
  if (colorMode == CHANGES) return (label >> ${protocol.CHANGED_SHIFT} & 1u) == 1u ? classColor : NEUTRAL * shade;
  if (!hasClass) return colorMode == RESULT ? scanColor : NEUTRAL * shade;
  if (colorMode == RESULT) return classColor * shade * (source == SOURCE_PAINTED ? PAINTED_BRIGHTNESS : 1.0);
  if (source != SOURCE_NONE) return ${formatColor(colors.GIVEN_COLOR)};
  return getConfidenceColor(float(label >> ${protocol.CONFIDENCE_SHIFT}) / ${protocol.MAX_CONFIDENCE}.0);
}

void main() {
  int classId = int(label & ${protocol.CLASS_ID_MASK}u);
  uint source = hasObjectColors || hasSimilarities ? SOURCE_NONE : label >> ${protocol.SOURCE_SHIFT} & ${protocol.SOURCE_MASK}u;
  vec4 paletteEntry = texelFetch(palette, ivec2(classId, 0), 0);
  vec3 projected = rotation * (position - target);
  bool isMarker = source == SOURCE_CLICKED;
  float size = isMarker ? max(MARKER_SIZE, pointSize) : pointSize;

  bool isHidden = paletteEntry.a == 0.0;
  for (int i = 0; i < clipPlaneCount; i++) isHidden = isHidden || dot(clipPlanes[i], vec4(position, 1.0)) < 0.0;
  if (hasFocus) {
    // No point may overlap the focus from the front, and its surroundings are cleared of occluders.
    vec3 offset = rotation * (position - focusPosition);
    float radius = length(offset.xy);
    if (position == focusPosition) {
      size = 1.5 * max(MARKER_SIZE, pointSize);
      projected.z = -0.499 * viewSize.z;
      isMarker = true;
    } else if (radius < CUTAWAY_RADIUS + focusRadius && -offset.z > focusRadius + radius) {
      isHidden = true;
    }
  }

  if (source == SOURCE_CLICKED) projected.z -= 2.0 * size;  // in front of its own surface
  // Matches show through whatever hides them, since accepting labels them all.
  if (hasSimilarities && isMatch()) projected.z = mix(-0.499 * viewSize.z, projected.z, MATCH_DEPTH_SHARE);
  gl_Position = isHidden ? vec4(2.0, 2.0, 2.0, 1.0) : vec4(2.0 * projected / viewSize * vec3(1.0, -1.0, 1.0), 1.0);
  gl_PointSize = size * pixelRatio;
  markerRadius = isMarker ? MARKER_FILL_RADIUS : 1.0;
  color = getPointColor(paletteEntry.rgb, classId != ${protocol.NO_CLASS}, source);
}`;

export const POINT_FRAGMENT_SHADER = `#version 300 es
precision mediump float;
flat in vec3 color;
flat in float markerRadius;
out vec4 fragmentColor;

void main() {
  float radius = length(gl_PointCoord - 0.5);
  if (radius > 0.56) discard;  // slightly over 0.5, so that points of a few pixels keep their area
  fragmentColor = vec4(radius > markerRadius ? vec3(1.0) : color, 1.0);
}`;

export const LIGHTING_VERTEX_SHADER = `#version 300 es
void main() {  // one triangle that covers the viewport
  gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0);
}`;

// Eye-dome lighting (Boucheny 2009): a pixel darkens by how far it lies behind its neighbors.
export const LIGHTING_FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform sampler2D colors;
uniform highp sampler2D depths;
uniform int sampleRadius;  // device pixels
uniform float depthScale;  // from a depth difference to point sizes
out vec4 fragmentColor;

const float STRENGTH = 0.17;
const float MAX_RESPONSE = 1.6;
const ivec2 DIRECTIONS[4] = ivec2[](ivec2(1, 0), ivec2(-1, 0), ivec2(0, 1), ivec2(0, -1));

void main() {
  ivec2 pixel = ivec2(gl_FragCoord.xy);
  float depth = texelFetch(depths, pixel, 0).r;
  if (depth == 1.0) {
    fragmentColor = vec4(${formatColor(colors.BACKGROUND_COLOR)}, 1.0);
    return;
  }
  float response = 0.0;
  for (int i = 0; i < 4; i++) {
    ivec2 neighbor = clamp(pixel + sampleRadius * DIRECTIONS[i], ivec2(0), textureSize(depths, 0) - 1);
    response += min(log(1.0 + depthScale * max(depth - texelFetch(depths, neighbor, 0).r, 0.0)), MAX_RESPONSE);
  }
  fragmentColor = vec4(texelFetch(colors, pixel, 0).rgb * exp(-STRENGTH * response), 1.0);
}`;
