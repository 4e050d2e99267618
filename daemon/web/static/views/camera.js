// Settings: one camera.

import { cameraPath, get, getAll, hasCode, patch, remove, withQuery } from "../core/api.js";
import { confirm, confirmIfInUse } from "../core/confirm.js";
import { backHeading, button, title } from "../core/controls.js";
import { toast } from "../core/dom.js";
import { editorView } from "../core/editor-view.js";
import { choiceField, namesField, numberField, textField } from "../core/fields.js";
import { Form, fieldRow, formSection } from "../core/form.js";
import { href } from "../core/router.js";
import { refreshStatus, status } from "../core/status.js";
import { modesField } from "../modes/field.js";
import { Connection, probeValues } from "../settings/connection.js";
import { modelsField } from "../settings/network.js";
import { markOverrides } from "../settings/overrides.js";

/** @import { CameraSettings } from "../core/types.js" */

/**
 * A login that was in the address is shown in its own fields, so that the rest of the address can be edited.
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function fetchCamera(path, signal) {
  const camera = await get(path, signal);
  return { ...camera, source: camera.source.replace("://***@", "://") };
}

export const cameraView = editorView("camera", async (cameraName = "", signal) => {
  const path = cameraPath(cameraName);
  /** @type {CameraSettings} */
  let camera = await fetchCamera(path, signal);
  const connection = new Connection();
  const name = textField("name", "Name", {
    required: true,
    maxLength: 64,
    hint: "Its history, zones and rules follow a new name.",
  });
  const models = modelsField(signal);
  const minSize = numberField("min_size", "Smallest object (pixels tall)", { placeholder: "Automatic" });
  const fps = numberField("fps", "Frames a second to look at", { placeholder: "All" });
  const record = choiceField(
    "record",
    "Record",
    [
      ["events", "When something is seen"],
      ["always", "All the time"],
      ["never", "Never"],
    ],
    status.clips ? "" : "Recording is off for all cameras. Turn it on under Settings, Recording.",
  );
  const modes = modesField(
    "In any other mode it is disconnected, and records nothing. Always on, if none is ticked.",
  );
  const triggers = namesField(
    "trigger_labels",
    "Triggers from outside",
    "Such as doorbell, with commas between them. Rules can name these.",
  );
  const form = new Form(
    [name, models, record, minSize, fps, triggers, modes, ...connection.fields],
    "Save",
    save,
  );
  const forgetPassword = button(
    "Remove the saved password",
    () => form.attempt("Not removed", removePassword),
    "text",
  );

  function drawNotes() {
    const input = /** @type {HTMLInputElement} */ (connection.password.element.querySelector("input"));
    input.placeholder = camera.has_password ? "Saved; type to replace it" : "";
    forgetPassword.hidden = !camera.has_password;
    markOverrides(form, `cameras.${camera.id}`, camera.overrides, afterRevert);
  }

  async function reload(isClash = false) {
    camera = await fetchCamera(path, signal);
    if (isClash) form.showClash(camera);
    else form.rebase(camera);
    drawNotes();
  }

  /** It may have got its old name back. */
  async function afterRevert() {
    /** @type {CameraSettings[]} */
    const cameras = await getAll("cameras");
    const current = cameras.find(({ id }) => id === camera.id)?.name;
    if (current === camera.name) await reload();
    else location.replace(href("camera", { camera: current }));
  }

  /** @param {string} outcome */
  async function leave(outcome) {
    await refreshStatus();
    toast(outcome);
    if (!signal.aborted) location.replace(href("cameras"));
  }

  async function save() {
    try {
      const isSaved = await confirmIfInUse("an object that this camera would no longer look for", (force) =>
        patch(withQuery(path, { force }), form.changes, { version: camera.version }),
      );
      if (!isSaved) return;
    } catch (error) {
      if (!hasCode(error, "changed")) throw error;
      return reload(true);
    }
    await leave("Saved, and in effect now.");
  }

  async function removePassword() {
    if (!(await confirm("Remove the saved password?", "It can't be read back first.", "Remove"))) return;
    await patch(path, { password: null });
    await reload();
  }

  async function removeCamera() {
    const kept = "sightd stops watching it. Its events and video stay until they expire.";
    if (!(await confirm(`Remove ${camera.name}?`, kept, "Remove"))) return;
    if (await confirmIfInUse(`camera ${camera.name}`, (force) => remove(withQuery(path, { force })))) {
      await leave(`${camera.name} is removed.`);
    }
  }

  // The saved address is shown without its secrets, so it is sent only if it was edited.
  const probe = () =>
    connection.probe({
      ...probeValues({ ...form.values, source: form.changes.source }),
      camera: camera.name,
    });
  form.load(camera);
  drawNotes();
  connection.password.element.append(forgetPassword);
  form.element.append(
    formSection("Camera", name, models, record, fieldRow(minSize, fps), triggers, modes),
    formSection(
      "Connection",
      connection.element,
      connection.recordSource,
      fieldRow(connection.rotate, connection.aspect, connection.verifyTls),
      button("Show the picture", () => form.attempt("No picture", probe)),
      connection.picture,
    ),
    form.footer(button("Remove camera", () => form.attempt("Not removed", removeCamera), "danger")),
  );
  return [backHeading(title(camera.name), href("cameras")), form.element];
});
