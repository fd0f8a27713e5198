# A mail filter: decodes each message, and tries its owner's phrases on the subject, whatever the case.
use strict;
use warnings;
use JSON::PP ();
require 'pace.pl';

srand 1;
my $json = JSON::PP->new;
my @phrases = ('sales offer', 'stock tips', 'season sale', 'special prize', 'status report');
my (@recent, %hits);

sub receive {
    my $subject = uc($phrases[rand @phrases]) . ' ' . int rand 1e6;
    return $json->decode($json->encode({subject => $subject, to => 'user' . int rand 300, body => 'x' x (100 + rand 400)}));
}

sub mentions {
    my ($subject, $phrase) = @_;
    my $pattern = join '\s', split ' ', $phrase;
    return $subject =~ /$pattern/i;
}

rounds(sub {
    for (1 .. 6) {
        my $message = receive();
        $hits{$message->{to}} += grep { mentions($message->{subject}, $_) } @phrases;
        push @recent, $message;
        shift @recent if @recent > 400;
    }
});
