// Ties the table, the charts, the box and the player to the chosen layer.
"use strict";
const boxView = new BoxView(), player = byId("player") && new Player();

async function choose(index) {
  const layer = DATA.layers[index];
  document.body.dataset.shown = "";
  byId("layer").selectedIndex = index;
  byId("layer-text").textContent = layer.text;
  byId("layer-diagnosis").textContent = DATA.layers.length > 1 ? layer.diagnosis : "";
  for (const row of byId("layers").tBodies[0].rows) row.classList.toggle("chosen", row.dataset.layer === String(index));
  boxView.show(layer);
  await Promise.all([drawRoofline(layer), drawEnergy(layer), drawTimeline(layer), player?.show(layer)]);
  document.body.dataset.shown = index;
}

for (const control of document.querySelectorAll("[data-layer]")) {
  control.onclick = () => choose(Number(control.dataset.layer));
  control.onkeydown = ({ key }) => key === "Enter" && control.click();
}
byId("layer").onchange = ({ target }) => choose(target.selectedIndex);
byId("energy-scope").onchange = () => drawEnergy(DATA.layers[byId("layer").selectedIndex]);
choose(DATA.first).then(() => byId("roofline").on("plotly_click", ({ points }) => choose(points[0].customdata)));
