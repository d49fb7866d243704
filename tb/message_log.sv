// Logs each message that reaches a SiteO: the time, the site, the link, the kind of number and the bits.
package message_log;
  int file = open_log();
  int lines = 0;

  function automatic int open_log();
    string path;
    return $value$plusargs("message_log=%s", path) != 0 ? $fopen(path, "w") : 0;
  endfunction

  function automatic void note(string site, string link, logic is_float, logic [63:0] message);
    if (message[3:0] != 0 && lines <= `MOST_MESSAGES) begin
      lines += 1;
      $fdisplay(file, "%0t %s %s %b %h", $time, site, link, is_float, message);
    end
  endfunction
endpackage

module message_tap (
    input logic clk,
    input logic is_float,
    input logic [63:0] west,
    input logic [63:0] north,
    input logic [35:0] multicast
);
  string site = $sformatf("%m");
  always @(posedge clk) begin
    message_log::note(site, "west", is_float, west);
    message_log::note(site, "north", is_float, north);
    message_log::note(site, "multicast", is_float, {16'd0, multicast[35:4], 12'd0, multicast[3:0]});
  end
endmodule

bind gridfold_site_o message_tap tap (.*);
