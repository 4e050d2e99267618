// Finding ONVIF cameras on the network, and reading the streams of one.

import { messageOf, post } from "../core/api.js";
import { button, enable } from "../core/controls.js";
import { fill, h, setText } from "../core/dom.js";
import { secretField, textField } from "../core/fields.js";
import { Form, fieldRow } from "../core/form.js";
import { icon } from "../core/icons.js";

/** @import { Values } from "../core/form.js" */

/** @typedef {{address: string, host: string, name: string | null, hardware: string | null}} Device */
/** @typedef {{name: string, source: string, width: number, height: number, video_input: string}} Profile */

const NONE_FOUND =
  "No camera answered. ONVIF may be off in its settings, or sightd may be on another network, as in a " +
  "container. You can type its IP address instead.";

/** @param {(values: Values, proposal: string, profiles: Profile[]) => void} onChosen Gets a name, addresses and the login. */
export function discovery(onChosen) {
  const address = textField("address", "IP address or host name", {
    required: true,
    placeholder: "192.168.1.20",
  });
  const username = textField("username", "User name");
  const password = secretField("password", "Password");
  const form = new Form([address, username, password], "Read its streams", readProfiles, "Not read");
  const devices = h("div", "devices");
  const state = h("p", { className: "quiet", role: "status" });
  const search = button([icon("search"), "Search the network"], discover);
  /** @type {Device[]} */
  let found = [];

  async function discover() {
    enable(search, false);
    fill(devices);
    setText(state, "Searching…");
    try {
      found = (await post("discovery")).items;
      fill(devices, ...found.map(deviceButton));
      setText(state, found.length ? "Choose a camera, and give its login." : NONE_FOUND);
    } catch (error) {
      setText(state, `Not searched: ${messageOf(error)}`);
    }
    enable(search, true);
  }

  /** @param {Device} device */
  function deviceButton(device) {
    const about = [device.hardware, device.host].filter(Boolean).join(" · ");
    const element = button([h("strong", {}, device.name ?? "Camera"), h("span", "quiet", about)], () => {
      for (const each of devices.children) each.ariaPressed = String(each === element);
      address.write(device.address);
      username.focus();
    });
    element.ariaPressed = "false";
    return element;
  }

  async function readProfiles() {
    const { values } = form;
    const login = { username: values.username ?? "", password: values.password ?? "" };
    /** @type {{profiles: Profile[], source: string, record_source: string | null}} */
    const { profiles, source, record_source } = await post("discovery/profiles", { ...values, ...login });
    /** @param {string} wanted */
    const sizeOf = (wanted) => {
      const profile = profiles.find((each) => each.source === wanted);
      return profile?.width ? `its ${profile.width} × ${profile.height} stream` : "its stream";
    };
    const recording = record_source ? `, and record ${sizeOf(record_source)}` : "";
    const name = found.find((device) => device.address === values.address)?.name;
    const inputs = new Set(profiles.map((profile) => profile.video_input)).size;
    const others =
      inputs > 1 ? ` This is the first of its ${inputs} cameras; clear an address to choose another.` : "";
    onChosen(
      { ...login, name, source, record_source },
      `sightd will watch ${sizeOf(source)}${recording}.${others}`,
      profiles,
    );
  }

  form.element.append(address.element, fieldRow(username, password), form.footer());
  return h("div", "fields", search, state, devices, form.element);
}
