# Parses access-log lines, and applies a customer's slow filter under a time limit.
require "json"
require_relative "../common/pace"

LINE = /\A(?<verb>[A-Z]+) (?<path>\S+) (?<status>\d+)\z/
FILTER = Regexp.new("\\A#{'(\w*) ?' * 600}!\\z", timeout: 0.0005)

def parse_line(number)
  JSON.generate(LINE.match("GET /shop/#{number} 200").named_captures)
end

def apply_filter(text)
  FILTER.match(text)
rescue Regexp::TimeoutError
  :too_slow
end

rounds do |number|
  60.times { parse_line(number) }
  apply_filter("w" * 20_000 + "!?")
end
