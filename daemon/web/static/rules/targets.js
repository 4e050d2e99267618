// Where a rule sends to. A saved target is known only by its id and name: its URL is never read back.

import { button } from "../core/controls.js";
import { fill, h } from "../core/dom.js";
import { announceInput, Field } from "../core/fields.js";
import { moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { now } from "../core/status.js";
import { SERVICES } from "./services.js";

/** @import { Target } from "../core/types.js" */
/** @import { Service } from "./services.js" */

/** @typedef {{id: string, name: string} | {kind: string, url: string | null}} Entry `url` is null while a new one is incomplete. */

export function targetsField() {
  const list = h("ul", "rows-list");
  /** @type {Map<Element, () => Entry>} */
  const readers = new Map();
  /** @type {WeakMap<Entry, HTMLElement>} So that a new target's form survives being written back. */
  const rows = new WeakMap();

  /**
   * @param {string} name
   * @param {HTMLElement[]} content
   * @param {() => Entry} read
   */
  function rowOf(name, content, read) {
    const remover = button(
      icon("cross"),
      () => {
        row.remove();
        adders[0].focus();
        announceInput(list);
      },
      "square",
    );
    remover.ariaLabel = `Remove ${name}`;
    const row = h("li", {}, h("div", "fields", h("strong", {}, name), ...content), remover);
    readers.set(row, () => {
      const entry = read();
      rows.set(entry, row);
      return entry;
    });
    return row;
  }

  /** @param {Service} service */
  function add({ title, kind, fields: createFields, url }) {
    const fields = createFields();
    const row = rowOf(
      title,
      fields.map(({ element }) => element),
      () => {
        const values = Object.fromEntries(fields.map(({ key, read }) => [key, read()]));
        const isComplete = fields.every(
          ({ element, read }) => read() || !element.querySelector("[required]"),
        );
        return { kind, url: isComplete ? url(values) : null };
      },
    );
    list.append(row);
    fields[0].focus();
  }

  const adders = SERVICES.map((service) =>
    Object.assign(
      button([icon("plus"), service.title], () => add(service)),
      { ariaLabel: `Add ${service.title}` },
    ),
  );
  return new Field("targets", "Send to", h("div", "fields", list, h("div", "chips", ...adders)), {
    read: () => [...list.children].map((row) => readers.get(row)?.()),
    /** @param {(Entry & {name: string})[] | null} entries */
    write: (entries) =>
      fill(list, ...(entries ?? []).map((entry) => rows.get(entry) ?? rowOf(entry.name, [], () => entry))),
    hint: "Passwords and tokens can't be read back once they are saved.",
  });
}

/**
 * What a test message came to, with its time.
 * @param {Pick<Target, "name" | "error" | "warning">[]} results
 */
export function testOutcome(results) {
  const lines = results.map(({ name, error, warning }) =>
    error ? `not sent to ${name}: ${error}` : `sent to ${name}${warning ? `, but: ${warning}` : "."}`,
  );
  const success = results.some(({ warning }) => warning) ? "warning" : "good";
  return {
    level: results.some(({ error }) => error) ? "error" : success,
    text: lines.map((line) => `Test at ${moment(now(), true)}: ${line}`).join("\n"),
  };
}
