import { html } from "../lib/preact.js";

/** `columns` are `[heading, item => cell]`. On a phone each row becomes a labelled block. */
export const Table = ({ columns, items }) => html`
  <table class="table card">
    <thead>
      <tr>
        ${columns.map(
          ([heading]) => html`
            <th scope="col">${heading}</th>
          `,
        )}
      </tr>
    </thead>
    <tbody>
      ${items.map(
        (item) => html`
          <tr key=${item.id ?? item.name}>
            ${columns.map(
              ([heading, cell]) => html`
                <td data-label=${heading}><div>${cell(item)}</div></td>
              `,
            )}
          </tr>
        `,
      )}
    </tbody>
  </table>
`;

/** `of` lists `[label, value]`. */
export const Figures = ({ of }) => html`
  <dl class="figures card">
    ${of.map(
      ([label, value]) => html`
        <div>
          <dt>${label}</dt>
          <dd>${value}</dd>
        </div>
      `,
    )}
  </dl>
`;
