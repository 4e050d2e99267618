// Adding a camera: first reach it and see its picture, then name it and say what it looks for.

import { post } from "../core/api.js";
import { backHeading, button, title } from "../core/controls.js";
import { h, setText, toast } from "../core/dom.js";
import { textField } from "../core/fields.js";
import { Form, formSection } from "../core/form.js";
import { href } from "../core/router.js";
import { cameraNames, refreshStatus } from "../core/status.js";
import { Connection, probeValues, withoutUnset } from "../settings/connection.js";
import { discovery } from "../settings/discovery.js";
import { modelsField } from "../settings/network.js";

/** @import { Values } from "../core/form.js" */
/** @import { View } from "../core/types.js" */
/** @import { Profile } from "../settings/discovery.js" */

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function addCameraView(signal) {
  const connection = new Connection();
  const name = textField("name", "Name", { required: true, maxLength: 64, placeholder: "Front door" });
  const models = modelsField(signal);
  const proposal = h("p", "note");
  const reach = new Form(connection.fields, "Show the picture", probe, "No picture");
  const finish = new Form([name, models, ...connection.fields], "Add the camera", add, "Not added");
  const anyway = button("Go on without a picture", () => showLastStep(true));
  const finder = discovery(takeProposal);
  const ways = [button("Find it (ONVIF)", () => choose(0)), button("Type its address", () => choose(1))];

  /** @param {number} way */
  function choose(way) {
    for (const [index, each] of ways.entries()) each.ariaPressed = String(index === way);
    finder.hidden = way !== 0;
    reach.element.hidden = way !== 1;
    if (way === 0) showLastStep(false);
  }

  /** @param {boolean} isShown */
  function showLastStep(isShown) {
    finish.element.hidden = !isShown;
    anyway.hidden = true;
    if (isShown) name.focus();
  }

  /**
   * @param {Values} values
   * @param {string} sentence
   * @param {Profile[]} profiles
   */
  function takeProposal(values, sentence, profiles) {
    connection.suggest(profiles);
    reach.load(values);
    if (values.name && !name.read()) name.write(values.name.match(/[\p{L}\p{N}]+/gu)?.join(" "));
    setText(proposal, sentence);
    choose(1);
    reach.element.requestSubmit();
  }

  async function probe() {
    const request = probeValues(reach.values);
    const hasPicture = await connection.probe(request);
    if (JSON.stringify(request) !== JSON.stringify(probeValues(reach.values))) return connection.forget();
    showLastStep(hasPicture);
    anyway.hidden = hasPicture;
  }

  async function add() {
    const camera = await post("cameras", withoutUnset(finish.values));
    await refreshStatus();
    toast(`${camera.name} is added.`);
    if (!signal.aborted) location.replace(href("live", { camera: camera.name }));
  }

  connection.element.addEventListener("input", () => showLastStep(false));
  connection.source.element.addEventListener("input", () => setText(proposal, ""));
  connection.rotate.element.addEventListener(
    "change",
    () => finish.element.hidden || reach.element.requestSubmit(),
  );
  const more = h(
    "details",
    {},
    h("summary", {}, "More"),
    connection.rotate.element,
    connection.aspect.element,
    connection.recordSource.element,
    connection.verifyTls.element,
  );
  reach.element.append(proposal, connection.element, more, reach.footer(anyway), connection.picture);
  finish.element.append(formSection("2. Name it", name, models, finish.footer()));
  models.write(["person"]);
  choose(0);

  const isFirst = !cameraNames().length;
  const heading = backHeading(title(isFirst ? "Add your first camera" : "Add a camera"), href("cameras"));
  const switcher = h("div", { className: "segments", role: "group", ariaLabel: "How to reach it" }, ...ways);
  const firstStep = formSection("1. Connect", switcher, finder, reach.element);
  return { element: h("div", "narrow", heading, firstStep, finish.element), update() {} };
}
