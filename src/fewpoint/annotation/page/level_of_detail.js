// Chooses the octree nodes to draw within the point budget.

import { computeProjection, projectBounds } from "./camera.js";
import { computeClipPlanes, isBoxClipped } from "./clipping.js";

/** @import { NodeSummary } from "./protocol.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} OctreeNode
 * @property {number} index
 * @property {NodeSummary} summary
 * @property {OctreeNode[]} children
 * @property {number} spacing  between the node's own points, in the scan's unit
 */

/**
 * @typedef {object} NodeSelection
 * @property {OctreeNode[]} nodes  coarse ones first
 * @property {number} coverage  the fraction of the points in view that `nodes` hold
 */

export class Octree {
  /** @type {OctreeNode[]} */
  nodes = [];
  /** @type {OctreeNode[]} */
  #roots = [];

  /** @param {NodeSummary[]} summaries */
  addNodes(summaries) {
    for (const summary of summaries) {
      const [low, high] = summary.bounds;
      const [longest, second] = high.map((value, axis) => value - low[axis]).sort((a, b) => b - a);
      const spacing = Math.max(Math.sqrt((longest * second) / summary.point_count), longest / summary.point_count);
      const node = { index: this.nodes.length, summary, children: [], spacing };
      this.nodes.push(node);
      (summary.parent === null ? this.#roots : this.nodes[summary.parent].children).push(node);
    }
  }

  /**
   * Refine the sparsest node in view until the budget is spent or nothing is left.
   * @param {State} state
   * @returns {NodeSelection}
   */
  selectNodes(state) {
    const { camera } = state;
    const projection = computeProjection(camera);
    const planes = computeClipPlanes(state);
    /** @param {OctreeNode} node */
    const isInView = ({ summary }) => {
      const [low, high] = projectBounds(projection, summary.bounds);
      const isOnScreen = high[0] >= 0 && high[1] >= 0 && low[0] <= camera.width && low[1] <= camera.height;
      return isOnScreen && !isBoxClipped(planes, summary.bounds);
    };

    const nodes = this.#roots.filter(isInView);
    const candidates = [...nodes];
    let pointCount = sumPointCounts(nodes);
    let omittedCount = 0;
    while (candidates.length) {
      candidates.sort((a, b) => a.spacing - b.spacing);
      const children = candidates.pop()?.children.filter(isInView) ?? [];
      if (omittedCount || pointCount + sumPointCounts(children) > state.pointBudget) {
        omittedCount += children.reduce((sum, { summary }) => sum + summary.subtree_point_count, 0);
      } else {
        pointCount += sumPointCounts(children);
        nodes.push(...children);
        candidates.push(...children);
      }
    }
    return { nodes, coverage: omittedCount ? pointCount / (pointCount + omittedCount) : 1 };
  }
}

/** @param {OctreeNode[]} nodes */
function sumPointCounts(nodes) {
  return nodes.reduce((sum, { summary }) => sum + summary.point_count, 0);
}
