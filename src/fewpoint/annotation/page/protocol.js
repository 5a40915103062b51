// The records that the server sends and receives. Their keys are in snake case, as in Python.

/** @typedef {[number, number]} Pixel  x and y in CSS pixels, from the top left of the view */
/** @typedef {number[]} Vector  x, y and z in the scan's unit, relative to its origin, with z up */
/** @typedef {[Vector, Vector]} Bounds */

/**
 * @typedef {object} LabelClass
 * @property {number} id  stays the same when the name or the code changes
 * @property {number} code
 * @property {string} name
 * @property {string} colour
 * @property {boolean} is_locked
 * @property {number} example_count
 */

/**
 * @typedef {object} ScanSummary
 * @property {number} point_count  of the points read so far
 * @property {number} spacing
 * @property {Bounds} bounds  without stray points
 * @property {number} origin_height
 * @property {number | null} room_cut_height  null unless the scan is a room with a ceiling
 * @property {boolean} has_colour
 * @property {[number, number] | null} intensity_range
 */

/**
 * @typedef {object} SessionStatus
 * @property {number} version  increases with every change of this record
 * @property {number} revision  the number of edits since the server started
 * @property {number} label_version  increases whenever a displayed label may have changed
 * @property {string} title
 * @property {ScanSummary | null} scan
 * @property {number} node_count
 * @property {boolean} is_editable
 * @property {boolean} is_predicting
 * @property {boolean} has_features
 * @property {boolean} has_initial_prediction
 * @property {boolean} has_objects
 * @property {boolean} is_exporting
 * @property {boolean} is_fill_enabled
 * @property {LabelClass[]} classes
 * @property {string | null} undo_description
 * @property {string | null} redo_description
 * @property {{name: string, fraction: number | null}[]} tasks
 * @property {{number: number, text: string, is_error: boolean} | null} notice  the outcome of the last background task
 */

/**
 * @typedef {object} NodeSummary
 * @property {number | null} parent
 * @property {Bounds} bounds
 * @property {number} point_count
 * @property {number} subtree_point_count
 */

/**
 * @typedef {object} ExportPlan
 * @property {number} revision
 * @property {string} output
 * @property {boolean} ignores_file_labels
 * @property {number} unchanged_count
 * @property {number} edited_count
 * @property {number} predicted_count
 * @property {number} unlabelled_count
 * @property {{source: string, target: string, count: number}[]} transitions
 * @property {{path: string, backup_path: string}[]} protected_files
 */

/** @typedef {{point_index: number, position: Vector}} Suggestion */

/** @typedef {{point_count: number, class_id: number | null, likely_class_id: number | null}} SuspectRegion */

/**
 * @typedef {object} SearchResult
 * @property {number} search_id
 * @property {number} class_id
 * @property {[number, number]} similarity_range
 * @property {number} default_similarity
 * @property {number[]} point_counts  by similarity
 */

/** @typedef {"confidence" | "objects" | "matches" | null} Detail  what labels hold beside the class */

// A vertex is three float32 coordinates, then red, green, blue and intensity as bytes.
export const VERTEX_BYTE_COUNT = 16;
export const VERTEX_FLOAT_COUNT = 4;
export const COLOR_BYTE_OFFSET = 12;

// A point's label is 16 bits: the class id, then the source, the changed flag and the confidence.
export const CLASS_ID_MASK = 0xff;
export const CLASS_ID_COUNT = 256;
export const NO_CLASS = 255;
export const SOURCE_SHIFT = 8;
export const SOURCE_MASK = 7;
export const CHANGED_SHIFT = 11;
export const CONFIDENCE_SHIFT = 12;
export const DETAIL_SHIFT = 8; // with the detail "objects" or "matches", the high byte is a color index or a similarity
export const MAX_CONFIDENCE = 15;
export const LabelSource = Object.freeze({ NONE: 0, FROZEN: 1, FILE: 2, PAINTED: 3, CLICKED: 4 });
