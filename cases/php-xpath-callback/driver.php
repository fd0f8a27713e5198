<?php
// Reads product feeds, and picks the items in stock with a callback in XPath.
require __DIR__ . '/../common/pace.php';

class Stock
{
    public static function available(string $count): bool
    {
        return (int) $count > 2;
    }
}

function parse_feed(int $number): DOMDocument
{
    $items = '';
    for ($item = 0; $item < 200; $item++) $items .= sprintf('<item left="%d">Product %d</item>', ($item + $number) % 9, $item);
    $feed = new DOMDocument();
    $feed->loadXML("<feed>$items</feed>");
    return $feed;
}

function items_in_stock(DOMDocument $feed): int
{
    $search = new DOMXPath($feed);
    $search->registerNamespace('php', 'http://php.net/xpath');
    $search->registerPhpFunctions();
    return $search->query('/feed/item[php:functionString("Stock::available", @left)]')->length;
}

function publish(DOMDocument $feed, int $count): string
{
    return json_encode(['count' => $count, 'tag' => md5($feed->saveXML())]);
}

foreach (rounds($argv[1]) as $number) {
    $feed = parse_feed($number);
    publish($feed, items_in_stock($feed));
}
