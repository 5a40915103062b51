// Fetches the points and labels that the view needs, and keeps the most recently used.

import { ConnectionError, requestBytes, requestJson } from "./api.js";
import { Octree } from "./level_of_detail.js";
import { VERTEX_FLOAT_COUNT } from "./protocol.js";

/** @import { NodeSelection, OctreeNode } from "./level_of_detail.js" */
/** @import { Detail } from "./protocol.js" */
/** @import { NodeBuffers, Renderer } from "./renderer.js" */
/** @import { Store } from "./state.js" */

/**
 * @typedef {object} LoadedNode
 * @property {number} index
 * @property {OctreeNode} node
 * @property {Float32Array} vertices
 * @property {Uint16Array} labels
 * @property {number} labelVersion  -1 until the first labels have arrived
 * @property {Detail} detail
 * @property {NodeBuffers} buffers
 */

const NODES_PER_REQUEST = 24;
const CACHE_BUDGET_RATIO = 2;

export class NodeCache {
  /** @type {NodeSelection} */
  selection = { nodes: [], coverage: 1 };
  #octree = new Octree();
  /** @type {Map<number, LoadedNode>} by node index, least recently used first */
  #loaded = new Map();
  #isFetching = false;
  #store;
  #renderer;
  #onChange;

  /**
   * @param {Store} store
   * @param {Renderer} renderer
   * @param {() => void} onChange  called when the drawable points or their labels have changed
   */
  constructor(store, renderer, onChange) {
    this.#store = store;
    this.#renderer = renderer;
    this.#onChange = onChange;
  }

  /** Return the selected nodes that can be drawn. */
  getDrawableNodes() {
    return this.#getLoadedSelection().filter(({ labelVersion }) => labelVersion >= 0);
  }

  /** Select the nodes for the current view, and fetch what they lack. */
  async refresh() {
    this.selection = this.#octree.selectNodes(this.#store.state);
    if (this.#isFetching || !this.#store.state.status) return;
    this.#isFetching = true;
    try {
      for (let fetchNext; (fetchNext = this.#findNextFetch());) {
        this.#store.update({ isStreaming: true });
        await fetchNext();
      }
    } catch (error) {
      // The status poll reports a lost connection.
      if (!(error instanceof ConnectionError)) this.#store.update({ error: `The view is out of date: ${error}` });
    } finally {
      this.#isFetching = false;
      this.#store.update({ isStreaming: false });
    }
  }

  #getLoadedSelection() {
    return this.selection.nodes.flatMap(({ index }) => this.#loaded.get(index) ?? []);
  }

  #findNextFetch() {
    const { status, colorMode, search } = this.#store.state;
    if (!status) return null;
    if (this.#octree.nodes.length < status.node_count) return () => this.#fetchSummaries();
    const modeDetail = colorMode === "confidence" || colorMode === "objects" ? colorMode : null;
    const neededDetail = search ? "matches" : modeDetail;
    const staleNodes = this.#getLoadedSelection().filter(
      ({ labelVersion, detail }) => labelVersion < status.label_version || detail !== neededDetail,
    );
    if (staleNodes.length) return () => this.#fetchLabels(staleNodes, neededDetail);
    const missingNodes = this.selection.nodes.filter(({ index }) => !this.#loaded.has(index));
    return missingNodes.length ? () => this.#fetchVertices(missingNodes.slice(0, NODES_PER_REQUEST)) : null;
  }

  async #fetchSummaries() {
    this.#octree.addNodes(await requestJson("list_nodes", { start: this.#octree.nodes.length }));
    this.selection = this.#octree.selectNodes(this.#store.state);
  }

  /** @param {OctreeNode[]} nodes */
  async #fetchVertices(nodes) {
    const content = new Float32Array(await requestBytes("read_vertices", { nodes: nodes.map(({ index }) => index) }));
    let offset = 0;
    for (const node of nodes) {
      const vertices = content.slice(offset, offset + node.summary.point_count * VERTEX_FLOAT_COUNT);
      offset += vertices.length;
      const labels = new Uint16Array(node.summary.point_count);
      const buffers = this.#renderer.createNodeBuffers(vertices);
      const { index } = node;
      this.#loaded.set(index, { index, node, vertices, labels, labelVersion: -1, detail: null, buffers });
    }
    this.#evictNodes();
  }

  /**
   * The response is described in label_updates.py.
   * @param {LoadedNode[]} nodes
   * @param {Detail} detail
   */
  async #fetchLabels(nodes, detail) {
    const versions = nodes.map((node) => [node.index, node.detail === detail ? node.labelVersion : -1]);
    const content = await requestBytes("read_label_updates", { versions, detail });
    const [labelVersion, ...changeCounts] = new Int32Array(content, 0, 1 + nodes.length);
    const values = new Uint16Array(content, (1 + nodes.length) * Int32Array.BYTES_PER_ELEMENT);
    let offset = 0;
    let hasChanged = false;
    for (const [position, node] of nodes.entries()) {
      const changeCount = changeCounts[position];
      if (changeCount === node.labels.length) {
        node.labels.set(values.subarray(offset, offset + changeCount));
        offset += changeCount;
      } else {
        for (let i = offset; i < offset + changeCount; i++) node.labels[values[i]] = values[i + changeCount];
        offset += 2 * changeCount;
      }
      if (changeCount) this.#renderer.uploadLabels(node.buffers, node.labels);
      hasChanged ||= changeCount > 0;
      node.labelVersion = labelVersion;
      node.detail = detail;
    }
    if (hasChanged) this.#onChange();
  }

  #evictNodes() {
    const selectedNodes = this.#getLoadedSelection();
    for (const node of selectedNodes) {
      this.#loaded.delete(node.index);
      this.#loaded.set(node.index, node);
    }
    const loadedNodes = [...this.#loaded.values()];
    let pointCount = loadedNodes.reduce((sum, { labels }) => sum + labels.length, 0);
    for (const node of loadedNodes.slice(0, loadedNodes.length - selectedNodes.length)) {
      if (pointCount <= CACHE_BUDGET_RATIO * this.#store.state.pointBudget) break;
      pointCount -= node.labels.length;
      this.#renderer.deleteNodeBuffers(node.buffers);
      this.#loaded.delete(node.index);
    }
  }
}
