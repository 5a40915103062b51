// Draws octree nodes with WebGL 2.

import { computeProjection, projectBounds } from "./camera.js";
import { computeClipPlanes } from "./clipping.js";
import { ERASED_COLOR, parseColor } from "./colors.js";
import { CLASS_ID_COUNT, COLOR_BYTE_OFFSET, NO_CLASS, VERTEX_BYTE_COUNT } from "./protocol.js";
import * as shaders from "./shaders.js";
import { getClasses, getScanColorMode } from "./state.js";

/** @import { LoadedNode } from "./node_cache.js" */
/** @import { ScanSummary } from "./protocol.js" */
/** @import { State } from "./state.js" */

/** @typedef {{vertexArray: WebGLVertexArrayObject, vertices: WebGLBuffer, labels: WebGLBuffer}} NodeBuffers */

const NO_SIMILARITY = 256; // above every byte

const Attribute = Object.freeze({ POSITION: 0, APPEARANCE: 1, LABEL: 2 });
const TextureUnit = Object.freeze({ PALETTE: 0, COLORS: 1, DEPTHS: 2 });
const MIN_POINT_SIZE = 1.5; // CSS pixels
const MAX_POINT_SIZE = 14;
const QUESTION_CLEARANCE = 3; // point spacings in front of the suggested point that stay visible
const DEPTH_RANGE_MARGIN = 1.05;
const MAX_DEPTH_RANGE_RATIO = 8; // to the scan's diagonal, so that far strays cost no depth precision

/**
 * Return the diameter in CSS pixels that closes the gaps between the drawn points.
 * @param {State} state
 * @param {number} coverage  the fraction of the points in view that are drawn
 */
export function computePointSize(state, coverage) {
  const spacing = ((state.status?.scan?.spacing ?? 0) * state.camera.zoom) / Math.sqrt(coverage);
  return state.pointScale * Math.min(Math.max(spacing, MIN_POINT_SIZE), MAX_POINT_SIZE);
}

export class Renderer {
  #canvas;
  #gl;
  #pointProgram;
  #lightingProgram;
  #framebuffer;
  #colorTexture;
  #depthTexture;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    const gl = canvas.getContext("webgl2", { antialias: false, depth: false, alpha: false });
    if (!gl) throw new Error("This page needs WebGL 2, which the browser does not provide.");
    this.#canvas = canvas;
    this.#gl = gl;
    this.#pointProgram = createProgram(gl, shaders.POINT_VERTEX_SHADER, shaders.POINT_FRAGMENT_SHADER);
    this.#lightingProgram = createProgram(gl, shaders.LIGHTING_VERTEX_SHADER, shaders.LIGHTING_FRAGMENT_SHADER);
    this.#framebuffer = gl.createFramebuffer();
    createTexture(gl, TextureUnit.PALETTE);
    this.#colorTexture = createTexture(gl, TextureUnit.COLORS);
    this.#depthTexture = createTexture(gl, TextureUnit.DEPTHS);
    this.#resizeTargets(1, 1);
  }

  /**
   * @param {Float32Array} vertices
   * @returns {NodeBuffers}
   */
  createNodeBuffers(vertices) {
    const gl = this.#gl;
    const buffers = { vertexArray: gl.createVertexArray(), vertices: gl.createBuffer(), labels: gl.createBuffer() };
    gl.bindVertexArray(buffers.vertexArray);
    for (const attribute of Object.values(Attribute)) gl.enableVertexAttribArray(attribute);
    gl.bindBuffer(gl.ARRAY_BUFFER, buffers.vertices);
    gl.bufferData(gl.ARRAY_BUFFER, vertices, gl.STATIC_DRAW);
    gl.vertexAttribPointer(Attribute.POSITION, 3, gl.FLOAT, false, VERTEX_BYTE_COUNT, 0);
    gl.vertexAttribPointer(Attribute.APPEARANCE, 4, gl.UNSIGNED_BYTE, true, VERTEX_BYTE_COUNT, COLOR_BYTE_OFFSET);
    gl.bindBuffer(gl.ARRAY_BUFFER, buffers.labels);
    gl.vertexAttribIPointer(Attribute.LABEL, 1, gl.UNSIGNED_SHORT, 0, 0);
    return buffers;
  }

  /**
   * @param {NodeBuffers} buffers
   * @param {Uint16Array} labels
   */
  uploadLabels(buffers, labels) {
    const gl = this.#gl;
    gl.bindBuffer(gl.ARRAY_BUFFER, buffers.labels);
    gl.bufferData(gl.ARRAY_BUFFER, labels, gl.DYNAMIC_DRAW);
  }

  /** @param {NodeBuffers} buffers */
  deleteNodeBuffers(buffers) {
    this.#gl.deleteVertexArray(buffers.vertexArray);
    this.#gl.deleteBuffer(buffers.vertices);
    this.#gl.deleteBuffer(buffers.labels);
  }

  /**
   * @param {State} state
   * @param {LoadedNode[]} nodes
   * @param {number} pointSize  CSS pixels
   */
  drawScene(state, nodes, pointSize) {
    const scan = state.status?.scan;
    if (!scan) return;
    const width = Math.max(1, Math.round(state.camera.width * devicePixelRatio));
    const height = Math.max(1, Math.round(state.camera.height * devicePixelRatio));
    if (width !== this.#canvas.width || height !== this.#canvas.height) this.#resizeTargets(width, height);
    const depthRange = computeDepthRange(state, scan, nodes);
    this.#uploadPalette(state);
    this.#drawPoints(state, scan, nodes, pointSize, depthRange);
    this.#drawLighting(pointSize, depthRange);
  }

  /**
   * @param {number} width  device pixels
   * @param {number} height
   */
  #resizeTargets(width, height) {
    const gl = this.#gl;
    Object.assign(this.#canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.activeTexture(gl.TEXTURE0 + TextureUnit.COLORS);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, width, height, 0, gl.RGBA, gl.UNSIGNED_BYTE, null);
    gl.activeTexture(gl.TEXTURE0 + TextureUnit.DEPTHS);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.DEPTH_COMPONENT32F, width, height, 0, gl.DEPTH_COMPONENT, gl.FLOAT, null);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#framebuffer);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this.#colorTexture, 0);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.DEPTH_ATTACHMENT, gl.TEXTURE_2D, this.#depthTexture, 0);
  }

  /** @param {State} state */
  #uploadPalette(state) {
    const gl = this.#gl;
    const palette = new Uint8Array(4 * CLASS_ID_COUNT).fill(255);
    for (const { id, colour } of [...getClasses(state), { id: NO_CLASS, colour: ERASED_COLOR }]) {
      palette.set([...parseColor(colour), state.hiddenClassIds.has(id) ? 0 : 255], 4 * id);
    }
    gl.activeTexture(gl.TEXTURE0 + TextureUnit.PALETTE);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, CLASS_ID_COUNT, 1, 0, gl.RGBA, gl.UNSIGNED_BYTE, palette);
  }

  /**
   * @param {State} state
   * @param {ScanSummary} scan
   * @param {LoadedNode[]} nodes
   * @param {number} pointSize
   * @param {number} depthRange
   */
  #drawPoints(state, scan, nodes, pointSize, depthRange) {
    const gl = this.#gl;
    const { camera } = state;
    const getUniform = useProgram(gl, this.#pointProgram);
    const planes = computeClipPlanes(state);
    const focus = state.question?.suggestion?.position ?? state.review?.positions[0];
    const focusRadius = Math.max(QUESTION_CLEARANCE * scan.spacing, state.review?.radius ?? 0);
    const [minHeight, maxHeight] = getHeightRange(state, scan);
    gl.uniformMatrix3fv(
      getUniform("rotation"),
      true,
      computeProjection(camera).flatMap((row) => row.slice(0, 3)),
    );
    gl.uniform3fv(getUniform("target"), camera.target);
    gl.uniform3f(getUniform("viewSize"), camera.width, camera.height, depthRange);
    gl.uniform1f(getUniform("pixelRatio"), devicePixelRatio);
    gl.uniform1f(getUniform("pointSize"), pointSize);
    gl.uniform2f(getUniform("heightRange"), minHeight, Math.max(maxHeight, minHeight + scan.spacing));
    gl.uniform1i(getUniform("colorMode"), shaders.COLOR_MODES.indexOf(state.colorMode));
    gl.uniform1i(getUniform("scanColorMode"), shaders.COLOR_MODES.indexOf(getScanColorMode(state)));
    gl.uniform1i(getUniform("clipPlaneCount"), planes.length);
    if (planes.length) gl.uniform4fv(getUniform("clipPlanes"), planes.flat());
    gl.uniform1i(getUniform("hasFocus"), focus ? 1 : 0);
    gl.uniform3fv(getUniform("focusPosition"), focus ?? camera.target);
    gl.uniform1f(getUniform("focusRadius"), focusRadius * camera.zoom);
    gl.uniform1i(getUniform("minSimilarity"), state.search?.minSimilarity ?? NO_SIMILARITY);
    gl.uniform1i(getUniform("palette"), TextureUnit.PALETTE);

    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#framebuffer);
    gl.enable(gl.DEPTH_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    const hasObjectColors = getUniform("hasObjectColors");
    const hasSimilarities = getUniform("hasSimilarities");
    for (const { buffers, labels, detail } of nodes) {
      gl.uniform1i(hasObjectColors, detail === "objects" ? 1 : 0);
      gl.uniform1i(hasSimilarities, detail === "matches" ? 1 : 0);
      gl.bindVertexArray(buffers.vertexArray);
      gl.drawArrays(gl.POINTS, 0, labels.length);
    }
  }

  /**
   * @param {number} pointSize
   * @param {number} depthRange
   */
  #drawLighting(pointSize, depthRange) {
    const gl = this.#gl;
    const getUniform = useProgram(gl, this.#lightingProgram);
    gl.uniform1i(getUniform("colors"), TextureUnit.COLORS);
    gl.uniform1i(getUniform("depths"), TextureUnit.DEPTHS);
    gl.uniform1i(getUniform("sampleRadius"), Math.max(1, Math.round(1.4 * devicePixelRatio)));
    gl.uniform1f(getUniform("depthScale"), depthRange / pointSize);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.bindVertexArray(null);
    gl.disable(gl.DEPTH_TEST);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}

/**
 * Return the heights at the two ends of the height ramp.
 * @param {State} state
 * @param {ScanSummary} scan
 */
export function getHeightRange(state, scan) {
  return [state.minHeight ?? scan.bounds[0][2], state.maxHeight ?? scan.bounds[1][2]];
}

/**
 * Return the length in CSS pixels of a depth interval about the camera's target that holds `nodes`.
 * @param {State} state
 * @param {ScanSummary} scan
 * @param {LoadedNode[]} nodes
 */
function computeDepthRange({ camera }, scan, nodes) {
  const projection = computeProjection(camera);
  const [low, high] = scan.bounds;
  const diagonal = camera.zoom * Math.hypot(...high.map((value, axis) => value - low[axis]));
  const depths = nodes.flatMap(({ node }) => projectBounds(projection, node.summary.bounds).map((corner) => corner[2]));
  const maxDepth = Math.min(Math.max(0, ...depths.map(Math.abs)), MAX_DEPTH_RANGE_RATIO * diagonal);
  return 2 * DEPTH_RANGE_MARGIN * (maxDepth + camera.height);
}

/**
 * Activate `program`, and return a function that finds its uniforms.
 * @param {WebGL2RenderingContext} gl
 * @param {WebGLProgram} program
 */
function useProgram(gl, program) {
  gl.useProgram(program);
  return (/** @type {string} */ name) => gl.getUniformLocation(program, name);
}

/**
 * @param {WebGL2RenderingContext} gl
 * @param {string} vertexSource
 * @param {string} fragmentSource
 */
function createProgram(gl, vertexSource, fragmentSource) {
  const program = gl.createProgram();
  for (const { type, source } of [
    { type: gl.VERTEX_SHADER, source: vertexSource },
    { type: gl.FRAGMENT_SHADER, source: fragmentSource },
  ]) {
    const shader = gl.createShader(type);
    if (!shader) throw new Error("The WebGL context was lost. Reload the page.");
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    if (!gl.getShaderParameter(shader, gl.COMPILE_STATUS)) throw new Error(`${gl.getShaderInfoLog(shader)}`);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(`${gl.getProgramInfoLog(program)}`);
  return program;
}

/**
 * Create a texture, and leave it bound to `unit`.
 * @param {WebGL2RenderingContext} gl
 * @param {number} unit
 */
function createTexture(gl, unit) {
  const texture = gl.createTexture();
  gl.activeTexture(gl.TEXTURE0 + unit);
  gl.bindTexture(gl.TEXTURE_2D, texture);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
  return texture;
}
