// Renders Plotly figures into each `.plots` container. Plotly is loaded only when a container
// comes near the viewport. HTML exports inline this file, so it cannot be a module.
//
// A container's figures come from the URL in `data-src`, which returns `{figures, live}`, or from
// JSON in `data-figures` or in a script element inside it, which an htmx swap would remove.
// While `live` is true, the URL is polled. A failed request is retried.
// Three keys extend Plotly's format: a trace's `color_index` indexes PALETTE, figures with `linked`
// share their selection of points, and a figure with `fit_legend` grows to show its whole legend.

(() => {
  const PALETTE = [
    "#5b6ee8", "#e8833a", "#1fa37a", "#d6528c", "#9a6bd6", "#2aa5c9",
    "#b89a12", "#7c8794", "#d9483b", "#7fb13b", "#8c5a3c", "#e79ad0",
  ];
  const AXIS_DEFAULTS = {
    gridcolor: "rgba(128,128,128,0.18)",
    zerolinecolor: "#888",
    automargin: true,
  };
  const TITLE_DEFAULTS = { x: 0.01, y: 1, yanchor: "top", pad: { t: 6 }, font: { size: 13 } };
  const POLL_INTERVAL_MS = 3000;
  const MAX_RETRY_INTERVAL_MS = 30000;
  const FULL_LEGEND = { orientation: "h", y: 1, yanchor: "bottom", maxheight: 2000, tracegroupgap: 0 };
  const LEGEND_INSET_PX = 130; // the axis, the margins and an entry's sample of its line
  const LEGEND_CHARACTER_PX = 7;
  const LEGEND_REFIT_DELAY_MS = 300; // Plotly's own resizing comes first
  const PRELOAD_MARGIN = "1500px";
  const PNG_SCALE = 3;
  const MAX_ENLARGED_POINTS = 10;
  const MAX_LISTED_TRANSLATIONS = 15;

  const plotlyUrl = document.currentScript.dataset.plotly;
  const pollTimerByContainer = new WeakMap();
  const refitLegendByPlot = new WeakMap();
  let legendRefitTimer;
  let lastRender = Promise.resolve();
  const containersBeingSelected = new WeakSet();
  let plotlyPromise;

  /** Load Plotly once, unless the page has inlined it. */
  async function loadPlotly() {
    if (window.Plotly) {
      return;
    }
    plotlyPromise ??= new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = plotlyUrl;
      script.onload = resolve;
      script.onerror = () => {
        plotlyPromise = undefined; // the next call tries again
        reject(new Error("Plotly did not load"));
      };
      document.head.append(script);
    });
    await plotlyPromise;
  }

  async function loadFigures(container) {
    if (container.dataset.src) {
      const response = await fetch(container.dataset.src);
      if (!response.ok) {
        throw new Error(`status ${response.status}`);
      }
      return response.json();
    }
    const json = container.dataset.figures ?? container.querySelector("script").textContent;
    return { figures: JSON.parse(json), live: false };
  }

  function applyPaletteColor(trace) {
    if (!("color_index" in trace)) {
      return trace;
    }
    const color = PALETTE[trace.color_index % PALETTE.length];
    return { ...trace, line: { color, ...trace.line }, marker: { color, ...trace.marker } };
  }

  /** Return `layout` with defaults in the page's current colors and font. */
  function applyPageTheme(layout) {
    const { color, fontFamily, backgroundColor } = getComputedStyle(document.body);
    return {
      height: 320,
      margin: { l: 50, r: 10, t: layout.title ? 56 : 20, b: 40 },
      font: { color, family: fontFamily, size: 12 },
      paper_bgcolor: backgroundColor,
      plot_bgcolor: backgroundColor,
      colorway: PALETTE,
      legend: { orientation: "h", y: 1, yanchor: "bottom", itemsizing: "constant", maxheight: 76 },
      hoverlabel: { namelength: -1 },
      uirevision: "constant", // an unchanged value preserves the user's zoom across renders
      ...layout,
      title: { ...TITLE_DEFAULTS, ...layout.title },
      xaxis: { ...AXIS_DEFAULTS, ...layout.xaxis },
      yaxis: { ...AXIS_DEFAULTS, ...layout.yaxis },
    };
  }

  function createDownloadButton(format, icon, scale) {
    return {
      name: format,
      title: `Save as ${format.toUpperCase()}`,
      icon,
      click: (plot) => Plotly.downloadImage(plot, { format, filename: "plot", scale }),
    };
  }

  function createPlotConfig(figure) {
    const downloadButtons = [
      createDownloadButton("svg", Plotly.Icons.disk, 1),
      createDownloadButton("png", Plotly.Icons.camera, PNG_SCALE),
    ];
    const viewButtons = figure.linked
      ? ["zoom2d", "lasso2d", "autoScale2d"]
      : ["zoom2d", "autoScale2d"];
    return { responsive: true, displaylogo: false, modeBarButtons: [downloadButtons, viewButtons] };
  }

  /** Return the text of a label that `escape_label` has wrapped and escaped. */
  function unescapeLabel(label) {
    const html = label.replaceAll("-<br>", "-").replaceAll("<br>", " ");
    return new DOMParser().parseFromString(html, "text/html").body.textContent;
  }

  /** Show the number of selected points or, for one, its text in each trace of `plot`. */
  function showSelectionSummary(container, plot, pointIndices) {
    container.querySelector(":scope > .point-selection")?.remove();
    if (pointIndices.length === 0) {
      return;
    }
    const summary = container.appendChild(document.createElement("aside"));
    summary.className = "card point-selection";
    summary.role = "status";
    const bar = summary.appendChild(document.createElement("div"));
    bar.className = "bar no-margin";
    bar.append(`${pointIndices.length} ${pointIndices.length > 1 ? "sentences" : "sentence"} selected`);
    const clearButton = bar.appendChild(document.createElement("button"));
    clearButton.className = "push";
    clearButton.textContent = "Clear the selection";
    clearButton.addEventListener("click", () => selectPoints(container, plot, []));
    if (pointIndices.length === 1 && plot.data[0].text) { // a public link has no text
      const list = summary.appendChild(document.createElement("dl"));
      for (const trace of plot.data.slice(0, MAX_LISTED_TRANSLATIONS)) {
        list.appendChild(document.createElement("dt")).textContent = unescapeLabel(trace.name);
        const definition = list.appendChild(document.createElement("dd"));
        definition.dir = "auto";
        definition.textContent = unescapeLabel(trace.text[pointIndices[0]]);
      }
    }
  }

  /** Select `pointIndices` in every trace of every plot in `container`. None clears the selection. */
  async function selectPoints(container, sourcePlot, pointIndices) {
    containersBeingSelected.add(container);
    const style = {
      selectedpoints: [pointIndices.length > 0 ? pointIndices : null],
      "selected.marker.size": pointIndices.length > MAX_ENLARGED_POINTS ? 6 : 12,
      "selected.marker.opacity": 1,
      "unselected.marker.opacity": 0.08,
    };
    try {
      for (const plot of container.querySelectorAll(".js-plotly-plot")) {
        // While a lasso's outline exists, Plotly selects only the points inside it.
        if (plot.layout.selections?.length > 0) {
          await Plotly.relayout(plot, { selections: [] });
        }
        await Plotly.restyle(plot, style);
      }
      showSelectionSummary(container, sourcePlot, pointIndices);
    } finally {
      containersBeingSelected.delete(container);
    }
  }

  /** Apply each selection of points in `plot` to every plot in `container`. */
  function linkSelection(plot, container) {
    function propagateSelection(event) {
      // Removing an outline in `selectPoints` makes Plotly emit an empty selection.
      if (event?.points && !containersBeingSelected.has(container)) {
        const pointIndices = [...new Set(event.points.map((point) => point.pointIndex))];
        // Plotly finishes its own handling of the gesture after it has emitted the event.
        setTimeout(() => selectPoints(container, plot, pointIndices));
      }
    }

    plot.on("plotly_selected", propagateSelection);
    plot.on("plotly_click", propagateSelection);
    for (const eventName of ["plotly_deselect", "plotly_doubleclick"]) {
      plot.on(eventName, () => propagateSelection({ points: [] }));
    }
  }

  /** Break the name of `trace` into lines that fit a plot of `plotWidth` pixels. */
  function wrapTraceName(trace, plotWidth) {
    const maxLength = Math.max(20, (plotWidth - LEGEND_INSET_PX) / LEGEND_CHARACTER_PX);
    const lines = [""];
    // The name is escaped HTML with line breaks for a wide plot. A long word is split between entities.
    const words = trace.name?.replaceAll("<br>", " ").match(/(&#?\w+;|[^ ]){1,20} */gu) ?? [];
    for (const word of words) {
      if (lines.at(-1) && lines.at(-1).length + word.trimEnd().length > maxLength) {
        lines.push("");
      }
      lines[lines.length - 1] += word;
    }
    return trace.name ? { ...trace, name: lines.join("<br>") } : trace;
  }

  /** Render `plot` with a legend that never scrolls, above a plot area of the usual height. */
  async function renderWithFullLegend(plot, unwrappedTraces, layout, config) {
    const traces = unwrappedTraces.map((trace) => wrapTraceName(trace, plot.clientWidth));
    plot.dataset.fittedWidth = plot.clientWidth;
    refitLegendByPlot.set(plot, () => renderWithFullLegend(plot, unwrappedTraces, layout, config));
    const renderWithLegendHeight = (legendHeight) => {
      const height = layout.height + legendHeight;
      const margin = { ...layout.margin, t: layout.margin.t + legendHeight };
      plot.style.height = `${height}px`;
      plot.dataset.legendHeight = legendHeight;
      const legend = { ...FULL_LEGEND, traceorder: layout.legend.traceorder };
      return Plotly.react(plot, traces, { ...layout, legend, height, margin }, config);
    };
    // The legend's height depends on how it wraps, which only a render reveals.
    const assumedHeight = Number(plot.dataset.legendHeight ?? 0);
    await renderWithLegendHeight(assumedHeight);
    const legendHeight = Number(plot.querySelector(".legend > .bg")?.getAttribute("height") ?? 0);
    if (legendHeight !== assumedHeight) {
      await renderWithLegendHeight(legendHeight);
    }
  }

  /** Call `render` after every earlier render, since overlapping renders of a plot can hang Plotly. */
  function enqueueRender(render) {
    const result = lastRender.then(render);
    lastRender = result.catch(() => {}); // the caller receives the error
    return result;
  }

  /** Wrap and measure again each legend whose plot has changed its width. */
  function refitLegends() {
    for (const plot of document.querySelectorAll("[data-fitted-width]")) {
      if (plot.clientWidth !== Number(plot.dataset.fittedWidth)) {
        enqueueRender(() => refitLegendByPlot.get(plot)());
      }
    }
  }

  function scheduleLegendRefit() {
    clearTimeout(legendRefitTimer);
    legendRefitTimer = setTimeout(refitLegends, LEGEND_REFIT_DELAY_MS);
  }

  /** Render `figures` into the plots of `container`, adding the plot elements that are missing. */
  async function renderFigures(container, figures) {
    const plots = [...container.querySelectorAll(":scope > div")];
    const existingPlotCount = plots.length;
    // Add all elements first, so that the grid's column widths are final when Plotly reads them.
    while (plots.length < figures.length) {
      plots.push(container.appendChild(document.createElement("div")));
    }

    for (const [index, figure] of figures.entries()) {
      const plot = plots[index];
      const traces = figure.data.map(applyPaletteColor);
      const layout = applyPageTheme(figure.layout);
      if (figure.fit_legend) {
        await renderWithFullLegend(plot, traces, layout, createPlotConfig(figure));
      } else {
        plot.style.height = `${layout.height}px`;
        await Plotly.react(plot, traces, layout, createPlotConfig(figure));
      }
      if (figure.linked && index >= existingPlotCount) {
        linkSelection(plot, container);
      }
    }
  }

  function scheduleUpdate(container, delayMs, failureCount = 0) {
    clearTimeout(pollTimerByContainer.get(container));
    const timer = setTimeout(() => updateContainer(container, failureCount), delayMs);
    pollTimerByContainer.set(container, timer);
  }

  /** Report `error` above the plots, which stay, and retry at doubling intervals. */
  function scheduleRetry(container, error, failureCount) {
    const notice = container.querySelector(":scope > .notice") ?? document.createElement("p");
    notice.className = "notice warning";
    notice.role = "status";
    notice.textContent = `The plots could not be loaded (${error.message}). Trying again.`;
    container.prepend(notice);
    const delayMs = Math.min(POLL_INTERVAL_MS * 2 ** failureCount, MAX_RETRY_INTERVAL_MS);
    scheduleUpdate(container, delayMs, failureCount + 1);
  }

  async function updateContainer(container, failureCount = 0) {
    let payload;
    try {
      payload = await loadFigures(container);
      if (payload.figures.length > 0) {
        await loadPlotly();
      }
    } catch (error) {
      if (container.isConnected) {
        scheduleRetry(container, error, failureCount);
      }
      return;
    }
    if (!container.isConnected) {
      return; // htmx replaced the container while the figures were loading
    }
    const { figures, live } = payload;
    container.querySelector(":scope > .notice")?.remove();
    // The placeholder spans all columns of the grid, and would keep a single plot in the first.
    const placeholder = container.querySelector(":scope > p");
    placeholder?.toggleAttribute("hidden", figures.length > 0);
    await enqueueRender(() => renderFigures(container, figures));

    clearTimeout(pollTimerByContainer.get(container));
    if (live) {
      scheduleUpdate(container, POLL_INTERVAL_MS);
    }
  }

  function renderVisibleContainers(entries, observer) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        observer.unobserve(target);
        target.dataset.rendered = "";
        updateContainer(target);
      }
    }
  }

  const viewportObserver = new IntersectionObserver(renderVisibleContainers, {
    rootMargin: PRELOAD_MARGIN,
  });

  function observeNewContainers() {
    for (const container of document.querySelectorAll(".plots:not([data-rendered])")) {
      viewportObserver.observe(container);
    }
  }

  function updateRenderedContainers() {
    for (const container of document.querySelectorAll(".plots[data-rendered]")) {
      updateContainer(container);
    }
  }

  document.addEventListener("DOMContentLoaded", observeNewContainers);
  document.addEventListener("htmx:afterSettle", observeNewContainers);
  addEventListener("resize", scheduleLegendRefit);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", updateRenderedContainers);
})();
