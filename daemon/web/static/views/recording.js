// Settings: whether video is recorded, and for how long it is kept.

import { get, hasCode, patch } from "../core/api.js";
import { title } from "../core/controls.js";
import { h, setText, toast } from "../core/dom.js";
import { editorView } from "../core/editor-view.js";
import { choiceField, numberField } from "../core/fields.js";
import { Form, fieldRow, formSection } from "../core/form.js";
import { onStatus, status } from "../core/status.js";
import { markOverrides } from "../settings/overrides.js";

export const recordingView = editorView("", async (_, signal) => {
  /** @type {{version: string, clips: object | null}} */
  let settings;
  /** @type {string[]} */
  let overrides;
  async function fetchSettings() {
    const [stored, { changes }] = await Promise.all([get("settings", signal), get("config", signal)]);
    settings = stored;
    overrides = changes.map((/** @type {{key: string}} */ { key }) => key);
  }
  await fetchSettings();

  const isOn = choiceField("on", "Record video", [
    [false, "Off: keep pictures only"],
    [true, "On"],
  ]);
  const before = numberField("before", "Seconds before an object", { placeholder: "Default" });
  const after = numberField("after", "Seconds after it", { placeholder: "Default" });
  const days = numberField("retention_days", "Days to keep video", { placeholder: "Default" });
  const space = numberField("retention_gb", "Space for video (GB)", { placeholder: "Default" });
  const continuous = numberField("continuous_days", "Days to keep video without objects", {
    placeholder: "Default",
    hint: "For cameras that are set to record all the time.",
  });
  const room = h("p", "quiet");
  onStatus(() => {
    const fit = status.clips?.days_that_fit;
    setText(
      room,
      fit
        ? `About ${fit.toLocaleString([], { maximumSignificantDigits: 2 })} days of video fit, at the present rate.`
        : "",
    );
  }, signal);
  const details = h(
    "div",
    "fields",
    fieldRow(before, after),
    fieldRow(days, continuous),
    space.element,
    room,
  );
  const form = new Form([isOn, before, after, days, continuous, space], "Save", save);
  const values = () => ({ on: Boolean(settings.clips), ...settings.clips });

  function draw() {
    details.hidden = !isOn.read();
    markOverrides(form, "clips", overrides, async () => {
      await fetchSettings();
      form.rebase(values());
      draw();
    });
  }

  async function save() {
    const { on: _on, ...clips } = form.changes;
    try {
      await patch("settings", { clips: isOn.read() ? clips : null }, { version: settings.version });
      await fetchSettings();
      form.load(values());
      toast("Saved, and in effect now.");
    } catch (error) {
      if (!hasCode(error, "changed")) throw error;
      await fetchSettings();
      form.showClash(values());
    }
    draw();
  }

  form.load(values());
  draw();
  isOn.element.addEventListener("change", draw);
  form.element.append(formSection("Clips", isOn, details), form.footer());
  return [h("div", "view-heading", title("Recording")), form.element];
});
