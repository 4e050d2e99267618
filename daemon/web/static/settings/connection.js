// How a camera is reached: its addresses and login, and a picture that shows that they work.

import { post } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill, h } from "../core/dom.js";
import { choiceField, secretField, textField } from "../core/fields.js";
import { fieldRow } from "../core/form.js";

/** @import { Values } from "../core/form.js" */
/** @import { Profile } from "./discovery.js" */

export class Connection {
  source = textField("source", "Address", {
    required: true,
    inputMode: "url",
    placeholder: "rtsp://192.168.1.20/stream",
    hint: "The camera's small stream is best. A webcam is /dev/video0.",
  });
  username = textField("username", "User name");
  password = secretField("password", "Password");
  recordSource = textField("record_source", "Address to record from", {
    inputMode: "url",
    hint: "The camera's large stream, for sharper video. If empty, the address above is recorded.",
  });
  rotate = choiceField("rotate", "Turn the picture", [
    [0, "No"],
    [90, "90° clockwise"],
    [180, "Upside down"],
    [270, "90° anticlockwise"],
  ]);
  verifyTls = choiceField(
    "verify_tls",
    "The camera's certificate",
    [
      [true, "Must be trusted"],
      [false, "Accept any"],
    ],
    "Only for rtsps:// and https:// addresses.",
  );
  aspect = textField("aspect", "True shape of the picture", {
    placeholder: "As the stream says",
    hint: "Such as 16:9, if it looks squeezed.",
  });
  fields = [
    this.source,
    this.username,
    this.password,
    this.recordSource,
    this.rotate,
    this.aspect,
    this.verifyTls,
  ];
  picture = h("figure", { className: "probe", role: "status" });
  element = h("div", "fields", this.source.element, fieldRow(this.username, this.password));

  constructor() {
    for (const { element } of [this.source, this.username, this.password, this.verifyTls]) {
      element.addEventListener("input", () => this.forget());
    }
  }

  /** @param {Profile[]} profiles Both addresses then offer these. */
  suggest(profiles) {
    const options = profiles.map(({ source, name, width, height }) =>
      h("option", { value: source }, `${name}, ${width} × ${height}`),
    );
    this.element.querySelector("datalist")?.remove();
    this.element.append(h("datalist", { id: "profiles" }, ...options));
    for (const { element } of [this.source, this.recordSource])
      element.querySelector("input")?.setAttribute("list", "profiles");
  }

  /** A picture says nothing about another address or login. */
  forget() {
    fill(this.picture);
  }

  /**
   * Shows the camera's picture, or the reason why there is none, and resolves to whether there is one.
   * @param {Values} request
   */
  async probe(request) {
    fill(
      this.picture,
      h("figcaption", "quiet", "Connecting to the camera…"),
      h("progress", { ariaLabel: "Progress" }),
    );
    const answer = await post("probe", request).finally(() => this.forget());
    if (answer.error) {
      fill(this.picture, h("figcaption", "error", `No picture: ${answer.error}`));
    } else {
      const { picture, width, height, codec, fps, likely_aspect: likelyAspect } = answer;
      const facts = [
        `${width} × ${height}`,
        codec?.toUpperCase(),
        fps && `${Math.round(fps)} frames a second`,
      ];
      const image = h("img", {
        src: `data:image/jpeg;base64,${picture}`,
        alt: "The camera's picture",
        width,
        height,
      });
      fill(this.picture, image, h("figcaption", "quiet", facts.filter(Boolean).join(" · ")));
      if (likelyAspect && !this.aspect.read()) {
        const correct = button(
          `It looks squeezed: treat it as ${likelyAspect}`,
          () => {
            this.aspect.write(likelyAspect);
            image.style.aspectRatio = likelyAspect.replace(":", "/");
            image.style.objectFit = "fill";
            correct.remove();
          },
          "text",
        );
        this.picture.append(correct);
      }
    }
    this.picture.scrollIntoView({ block: "nearest" });
    return !answer.error;
  }
}

/**
 * @param {Values} values
 * @returns {Values} Those that decide whether there is a picture, and how it looks.
 */
export const probeValues = ({ source, username, password, verify_tls, rotate }) =>
  withoutUnset({ source, username, password, verify_tls, rotate });

/** @param {Values} values */
export const withoutUnset = (values) =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => (value ?? null) !== null));
