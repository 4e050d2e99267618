// What a rule can ask for. To offer another key of `[alerts.NAME]` in the editor, add an entry to CONDITIONS.

import { ChipsField, choiceField, hoursField, namesField, numberField, textField } from "../core/fields.js";
import { status } from "../core/status.js";
import { modesField } from "../modes/field.js";

/** @import { Field } from "../core/fields.js" */
/** @import { Values } from "../core/form.js" */

/**
 * @typedef {object} Condition
 * @property {() => Field} create
 * @property {"what" | "when" | "message"} section
 * @property {boolean} [isOptional] It is behind "Add a condition" until it has a value.
 * @property {(rule: Values) => unknown} [applies] By default always. If not, it is hidden and not saved.
 * @property {(rule: Values) => string[]} [options] For names to tick, which depend on the rest of the rule.
 */

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/** @param {Values} rule */
const isAboutObjects = ({ cause }) => cause.includes("objects");

/** @param {Values} rule */
const camerasOf = ({ cameras }) =>
  status.cameras.filter(({ name }) => !cameras.length || cameras.includes(name));

/**
 * @param {string} kind
 * @returns {(rule: Values) => string[]}
 */
const shapesOf = (kind) => (rule) =>
  camerasOf(rule).flatMap(({ shapes }) =>
    shapes.filter((shape) => shape.kind === kind).map(({ name }) => name),
  );

/** @type {Condition[]} */
export const CONDITIONS = [
  {
    create: () =>
      new ChipsField("cause", "Alert when", [
        ["objects", "Something is seen"],
        ["offline", "A camera is offline"],
        ["tamper", "A camera is covered or turned"],
      ]),
    section: "what",
  },
  {
    create: () => new ChipsField("cameras", "On camera", [], { hint: "Any, if none is ticked." }),
    section: "what",
    options: () => status.cameras.map(({ name }) => name),
  },
  {
    create: () => new ChipsField("labels", "Object", [], { hint: "Anything, if none is ticked." }),
    section: "what",
    applies: isAboutObjects,
    options: (rule) => camerasOf(rule).flatMap((camera) => [...camera.labels, ...camera.trigger_labels]),
  },
  {
    create: () =>
      numberField("offline_minutes", "Offline for (minutes)", { required: true, placeholder: "5" }),
    section: "what",
    applies: ({ cause }) => cause.includes("offline"),
  },
  {
    create: () => new ChipsField("zones", "In a zone", [], { ifNone: "Draw a zone first, under Settings." }),
    section: "what",
    isOptional: true,
    applies: isAboutObjects,
    options: shapesOf("zone"),
  },
  {
    create: () =>
      new ChipsField("lines", "Crossing a line", [], { ifNone: "Draw a line first, under Settings." }),
    section: "what",
    isOptional: true,
    applies: isAboutObjects,
    options: shapesOf("line"),
  },
  {
    create: () =>
      choiceField("direction", "Direction", [
        [null, "Either way"],
        ["in", "Going in"],
        ["out", "Going out"],
      ]),
    section: "what",
    applies: (rule) => isAboutObjects(rule) && rule.lines.length,
  },
  {
    create: () => namesField("names", "Recognised as", "Names from a gallery, with commas between them."),
    section: "what",
    isOptional: true,
    applies: isAboutObjects,
  },
  {
    create: () =>
      numberField("min_dwell", "Staying for (seconds)", { hint: "In one of its zones, or else in view." }),
    section: "what",
    isOptional: true,
    applies: isAboutObjects,
  },
  {
    create: () => numberField("min_count", "At least this many at once", { min: "1", step: "1" }),
    section: "what",
    isOptional: true,
    applies: isAboutObjects,
  },
  {
    create: () =>
      choiceField("when", "Arriving or leaving", [
        [null, "As soon as it is seen"],
        ["arrives", "When it has come and stopped"],
        ["leaves", "When it has stood and gone"],
      ]),
    section: "what",
    isOptional: true,
    applies: isAboutObjects,
  },
  {
    create: () => modesField("In every mode, if none is ticked."),
    section: "when",
    isOptional: true,
  },
  {
    create: () =>
      textField("message", "Your own text", {
        maxLength: 500,
        placeholder: "{label} at the {zone}",
        hint: "You can use {label}, {name}, {camera}, {zone}, {line}, {direction}, {dwell}, {count}, {time}, {rule} and {mode}.",
      }),
    section: "message",
    isOptional: true,
  },
  {
    create: () =>
      hoursField("hours", "Hours", "All day, if there is no period. By the clock of sightd's machine."),
    section: "when",
  },
  {
    create: () =>
      new ChipsField(
        "days",
        "Days",
        DAYS.map((day) => [day.toLowerCase(), day]),
        {
          hint: "Every day, if none is ticked. A night belongs to the day on which it starts.",
        },
      ),
    section: "when",
  },
  {
    create: () => numberField("cooldown", "Pause after an alert (seconds)", { placeholder: "10" }),
    section: "when",
    isOptional: true,
    applies: isAboutObjects,
  },
];

/**
 * A rule's settings as the editor's values. `cause` is the editor's own, and follows from the others.
 * @param {Values} settings
 * @returns {Values}
 */
export function toValues(settings) {
  const namesObjects = ["labels", "zones", "lines", "names", "min_dwell", "min_count", "when"].some((key) =>
    [settings[key]].flat().some(Boolean),
  );
  const others = [settings.offline_minutes && "offline", settings.tamper && "tamper"].filter(Boolean);
  return { ...settings, cause: namesObjects || !others.length ? ["objects", ...others] : others };
}
