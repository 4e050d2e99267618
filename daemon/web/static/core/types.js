// The shapes of the daemon's answers, and the types that several modules share.

/** @typedef {[number, number]} Point Fractions of the image's width and height. */
/** @typedef {number[]} Box x1, y1, x2, y2. */
/** @typedef {Record<string, string | undefined>} Params */
/** @typedef {{view: string, params: Params}} Route */

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {(params: Params) => void} update Called when the address changes, and after every status.
 */

/**
 * @typedef {object} Shape
 * @property {"zone" | "line" | "mask"} kind
 * @property {string} name Empty for a mask.
 * @property {Point[]} points
 * @property {number} dwell
 * @property {string[]} labels
 * @property {boolean} [open] It is still being drawn.
 * @property {string} [id] In a draft, what makes it the same shape after any edit.
 */

/**
 * @typedef {object} CameraStatus
 * @property {string} id It outlasts a rename.
 * @property {string} name
 * @property {string} state
 * @property {string | null} reason
 * @property {number} since When it entered this state.
 * @property {string[]} labels
 * @property {string[]} trigger_labels
 * @property {boolean} unstable It keeps disconnecting.
 * @property {boolean} learned
 * @property {string[]} warnings
 * @property {number} objects
 * @property {number} fps
 * @property {{p50: number | null, p99: number | null}} latency_ms
 * @property {{dropped: number, failed: number}} frames
 * @property {number} lag_seconds
 * @property {Shape[]} shapes Those in effect.
 * @property {string} shapes_version
 * @property {string | null} record_error
 * @property {{state: string, since: number, reason: string} | null} tamper Null if it is not checked.
 * @property {string | null} overload Why frames are being dropped.
 * @property {Learning} learning
 */

/**
 * @typedef {object} CameraSettings It also has every other plain key of a camera's table in the config.
 * @property {string} name
 * @property {string} id
 * @property {string} version
 * @property {boolean} enabled
 * @property {string[]} models
 * @property {string | null} source Without its secrets.
 * @property {boolean} has_password
 * @property {string[]} overrides The keys of its saved changes.
 * @property {boolean} in_file
 */

/**
 * @typedef {object} Learning What is running, or else how the last run ended.
 * @property {"learn" | "undo"} [running]
 * @property {number} [time]
 * @property {string} [text]
 * @property {boolean} [adopted]
 * @property {string} [error]
 * @property {boolean} [marks_changed] Since then.
 */

/**
 * @typedef {object} Target
 * @property {string} name
 * @property {string | null} error
 * @property {string | null} warning Alerts arrive, but not whole.
 * @property {number | null} failing_since
 * @property {number} waiting
 * @property {number} given_up Alerts that it would not take, or did not confirm.
 */

/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {string} version
 * @property {Record<string, any>} settings
 * @property {string[]} overrides
 * @property {boolean} armed
 * @property {number | null} snoozed_until
 * @property {boolean} in_mode
 * @property {string} description What it fires for.
 * @property {number | null} last_fired
 * @property {string[]} warnings
 * @property {Target[]} targets
 */

/**
 * @typedef {object} Mode
 * @property {string} mode
 * @property {string[]} modes
 * @property {boolean} in_use
 * @property {string[]} cameras_off
 * @property {Record<string, number>} snoozed_cameras
 */

/**
 * @typedef {object} Status
 * @property {number} time
 * @property {CameraStatus[]} cameras
 * @property {{failing_since: number | null, waiting: number, failing: string[], warnings: string[]}} [alerts]
 * @property {{error: string | null, warnings: string[], days_that_fit: number | null, continuous_days: number} | null} [clips]
 * @property {Mode} [mode]
 * @property {string[]} [config_warnings]
 * @property {number} workers
 * @property {string | null} storage_error
 */

/** @typedef {"right" | "wrong" | null} Mark */
/** @typedef {{url: string, box: Box}} StoredImage `box` is the object's: pixels of a snapshot, fractions of a scene. */

/**
 * @typedef {object} TrackedObject
 * @property {number} id
 * @property {string} camera
 * @property {string} label
 * @property {string | null} [identity]
 * @property {number} top_score
 * @property {number} time Of its latest event.
 * @property {number} start_time
 * @property {number | null} end_time
 * @property {boolean} cut_short sightd stopped while it was in view, so it may have stayed longer.
 * @property {boolean} triggered It came from outside, such as a doorbell, and no model found it.
 * @property {boolean} stationary
 * @property {string[]} zones
 * @property {Record<string, number>} dwell
 * @property {StoredImage | null} snapshot
 * @property {StoredImage | null} scene
 * @property {string[]} alerts
 * @property {Mark} mark
 * @property {boolean} kept
 * @property {boolean} expired Retention has removed it from the event log; only its mark is left.
 */

/**
 * @typedef {object} FrameInfo What comes with a live image. Boxes are fractions of the image.
 * @property {number} aspect
 * @property {{box: Box, label: string, score: number, track?: number, identity?: string | null}[]} detections
 * @property {Box[]} regions
 */

export {};
